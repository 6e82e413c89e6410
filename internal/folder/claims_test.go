package folder

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/wire"
)

// verdicts has a + for each claim that is upheld, and a - for each other.
func (g *guest) verdicts(claims ...wire.Claim) (verdicts string) {
	var data []byte
	for _, c := range claims {
		data = wire.AppendClaim(data, c)
	}
	for _, verdict := range g.want(0, on("", args{Op: wire.OpCheck}, string(data))).Data {
		verdicts += map[byte]string{wire.Upheld: "+", wire.Refuted: "-"}[verdict]
	}
	return verdicts
}

func (g *guest) attr(path string) wire.Attr { return g.want(0, on(path, args{Op: wire.OpStat})).Attr }

func TestClaimsHoldUntilTheHostChangesThem(t *testing.T) {
	for want, change := range map[string]func(dir string) error{
		"++++": func(string) error { return nil },
		"+-++": func(dir string) error { return os.Chmod(dir+"/file", 0o400) },
		"++--": func(dir string) error { return os.Mkdir(dir+"/missing", 0o700) },
		"+-+-": func(dir string) error { return os.Remove(dir + "/file") },
		"----": func(dir string) error {
			return unix.Renameat2(unix.AT_FDCWD, dir, unix.AT_FDCWD, dir+"2", unix.RENAME_EXCHANGE)
		},
	} {
		dir := tree(t, expect.Files{"sub/file": "", "sub2/file": ""})
		g := share(t, dir, spec.ReadOnly)
		claims := []wire.Claim{
			{Kind: wire.ClaimDirectory, Name: "sub", Stamp: g.attr("sub").ID.Stamp()},
			{Kind: wire.ClaimEntry, Name: "file", Stamp: g.attr("sub/file").Stamp()},
			{Kind: wire.ClaimEntry, Name: "missing", Stamp: wire.Attr{}.Stamp()},
			{Kind: wire.ClaimListing, Stamp: wire.EmptyListing.With("file")},
		}
		expect.OK(t, change(dir+"/sub"))
		expect.Equal(t, g.verdicts(claims...), want)
	}
}

func TestClaimsTellNothingOfWhatIsOutside(t *testing.T) {
	dir := tree(t, expect.Files{"in/up": "-> .."})
	parent := share(t, dir, spec.ReadOnly).attr(".")
	g := share(t, dir+"/in", spec.ReadOnly)
	missing := func(name string) wire.Claim {
		return wire.Claim{Kind: wire.ClaimEntry, Name: name, Stamp: wire.Attr{}.Stamp()}
	}
	expect.Equal(t, g.verdicts(
		missing("before any directory"),
		wire.Claim{Kind: wire.ClaimDirectory, Name: "."}, missing("x"), missing("../x"), missing("up/x"), missing(dir+"/x"),
		wire.Claim{Kind: wire.ClaimEntry, Name: "..", Stamp: parent.Stamp()},
	), "-++----")
	for _, outside := range []string{"..", "up", "up/.", dir} {
		listing := wire.Claim{Kind: wire.ClaimListing, Stamp: wire.EmptyListing.With("in")}
		expect.Equal(t, g.verdicts(wire.Claim{Kind: wire.ClaimDirectory, Name: outside}, missing("x"), listing)[1:], "--")
	}
	g.want(unix.EINVAL, on("", args{Op: wire.OpCheck}, "short"))
}
