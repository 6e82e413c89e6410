package machine

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

const cpuinfo = "processor\t: 0\nmodel\t\t: 85\ncpu MHz\t\t: 2500\nflags\t\t: fpu avx2 vmx\n\nprocessor\t: 1\nflags\t\t: other\n"

func TestSavedRAMFitsACPUThatHasLostNothing(t *testing.T) {
	saved := parseCPU(strings.NewReader(cpuinfo))
	for _, c := range []struct{ from, to, err string }{
		{"2500", "800", ""},
		{"avx2", "avx2 user_shstk", ""},
		{"fpu avx2", "avx2 fpu", ""},
		{"avx2", "avx", "no longer has avx2"},
		{"85", "106", "another CPU"},
	} {
		now := parseCPU(strings.NewReader(strings.Replace(cpuinfo, c.from, c.to, 1)))
		expect.Error(t, now.CheckResumes(saved), c.err)
	}
}

func TestRAMThatWasSavedWithOnlyAHashNeedsTheSameCPU(t *testing.T) {
	saved := Processor{ID: fmt.Sprintf("%.8x", sha256.Sum256([]byte("model\t\t: 85flags\t\t: fpu avx2 vmx")))}
	expect.OK(t, parseCPU(strings.NewReader(cpuinfo)).CheckResumes(saved))
	expect.Error(t, parseCPU(strings.NewReader(strings.Replace(cpuinfo, "avx2", "", 1))).CheckResumes(saved), "another CPU")
}

func FuzzCPU(f *testing.F) {
	f.Add(cpuinfo)
	f.Fuzz(func(t *testing.T, text string) {
		saved := parseCPU(strings.NewReader(text))
		now := Processor{ID: "another", Model: saved.Model, Flags: "added " + saved.Flags}
		expect.OK(t, now.CheckResumes(saved))
	})
}
