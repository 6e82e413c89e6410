package dockerfile_test

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/dockerfile"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/workspace"
)

func open(t *testing.T, top string, d spec.Dockerfile) (*dockerfile.Context, error) {
	t.Helper()
	files := expect.Must(workspace.Project{Dir: top, Getenv: func(string) string { return "" }}.OpenExport(t.Context()))
	t.Cleanup(files.Close)
	return dockerfile.Open(top, files.Each, d)
}

func newFolder(t *testing.T, files expect.Files) string {
	return files.Write(t, expect.Must(filepath.EvalSymlinks(t.TempDir())))
}

func pack(c *dockerfile.Context) (names string, _ dockerfile.Digests) {
	var packed bytes.Buffer
	digests := expect.Must(c.Pack(tar.NewWriter(&packed)))
	for archive := tar.NewReader(&packed); ; {
		header, err := archive.Next()
		if err != nil {
			return strings.TrimSpace(names), digests
		}
		if name, isCopied := strings.CutPrefix(header.Name, dockerfile.PackedContext+"/"); isCopied {
			names += " " + name
		}
	}
}

func TestOnlyTheFilesThatAreCopiedCount(t *testing.T) {
	const all = "a.txt b.txt src/c"
	for text, want := range map[string]string{
		"FROM x\nRUN cat a.txt\n# COPY . .":                               "",
		"copy --chown=1:1 ./a.txt /src/ /to/":                             "a.txt src/c",
		"COPY a.txt \\ \r\n # why\r\n\r\n  b.txt /to/":                    "a.txt b.txt",
		"CO\\\nPY *.txt /to/":                                             "a.txt b.txt",
		`ADD ["b.txt", "/a b"]`:                                           "b.txt",
		"COPY --from=build src /to\nADD https://example.test/a.txt /":     "",
		"COPY <<END /a\ntext\nEND":                                        "",
		"RUN --mount=type=cache,target=/c --mount=src=src,target=/s make": "src/c",
		"ONBUILD COPY ../a.txt /":                                         "a.txt",
		"RUN --mount=target=/s make":                                      all,
		"RUN --mount=type=$T,target=/s make":                              all,
		"COPY . /":                                                        all,
		"COPY ${WHAT} /":                                                  all,
		"COPY --parents **/c /":                                           all,
		"# escape=`\nFROM x":                                              all,
		"# syntax=example.test/other\nFROM x":                             all,
		"COPY link/c /":                                                   all,
	} {
		top := newFolder(t, expect.Files{"Dockerfile": text, "a.txt": "", "b.txt": "", "src/c": "", "ignored": "", ".dockerignore": "ignored"})
		expect.OK(t, os.Symlink("src", top+"/link"))
		digest := func() string {
			c := expect.Must(open(t, top, spec.Dockerfile{Path: "Dockerfile", Context: "."}))
			_, packed := pack(c)
			expect.Equal(t, packed, dockerfile.Digests{Used: expect.Must(c.UsedDigest()), Whole: expect.Must(c.WholeDigest())})
			return packed.Used
		}
		var counted []string
		for name := range strings.FieldsSeq(all + " ignored") {
			before := digest()
			if (expect.Files{name: "edited"}).Write(t, top); digest() != before {
				counted = append(counted, name)
			}
		}
		expect.Equal(t, text+" -> "+strings.Join(counted, " "), text+" -> "+want)
	}
}

func TestTheContextLacksWhatIsIgnoredOrSecret(t *testing.T) {
	top := newFolder(t, expect.Files{
		"ci/Dockerfile": "FROM x", "ci/other.Dockerfile": "FROM x", "ci/other.Dockerfile.dockerignore": "*\n!docs", "outside": "", ".gitignore": "*.o\n.dockerignore",
		"app/.dockerignore": "docs\n!docs/kept\n**/*.log", "app/main": "", "app/main.o": "", "app/a/b.log": "", "app/docs/kept": "", "app/docs/not": "",
		"app/.env": "A=b", "app/key": "-----BEGIN OPENSSH PRIVATE KEY-----\n" + strings.Repeat("b3BlbnNzaC1rZXktdjEAAAAA", 9) + "\n-----END OPENSSH PRIVATE KEY-----\n",
	})
	for file, want := range map[string]string{"ci/Dockerfile": "docs/kept main", "ci/other.Dockerfile": "docs/kept docs/not"} {
		names, _ := pack(expect.Must(open(t, top, spec.Dockerfile{Path: file, Context: "app"})))
		expect.Equal(t, names, want)
	}
	expect.OK(t, os.Symlink(t.TempDir(), top+"/away"))
	for d, want := range map[[2]string]string{
		{"app/.env", "app"}: "not among the files that a sandbox gets", {"none", "."}: "there is no ", {"ci/Dockerfile", "away"}: "away leads out of",
	} {
		_, err := open(t, top, spec.Dockerfile{Path: d[0], Context: d[1]})
		expect.Error(t, err, want)
	}
}

func TestProgressNamesEachStepOnce(t *testing.T) {
	var steps []string
	p := &dockerfile.Progress{Step: func(title string) { steps = append(steps, title) }}
	for _, r := range "#1 [internal] load .dockerignore\n#4 [dev 1/2] FROM x\n#4 [dev 1/2] FROM x\n#5 0.2 [1/9] output\n#5 [dev 2/2] RUN make\n" {
		expect.Must(fmt.Fprintf(p, "%c", r))
	}
	expect.Equal(t, steps, []string{"[dev 1/2] FROM x", "[dev 2/2] RUN make"})
	expect.Equal(t, p.RanTriggers, false)
	expect.Must(io.WriteString(p, "#6 [2/1] COPY . /app\n"))
	expect.Equal(t, p.RanTriggers, true)
}
