package images

import (
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

func TestADamagedListOfMirrorsIsNotAnEmptyOne(t *testing.T) {
	expect.Equal(t, len(expect.Must(Mirrors(t.TempDir()))), 0)
	_, err := Mirrors(expect.Files{mirrorsFile: "{"}.Write(t, t.TempDir()))
	expect.Error(t, err, "is damaged")
}
