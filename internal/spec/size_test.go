package spec_test

import (
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/spec"
)

func TestSizesAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]string{"512M": "512M", "2g": "2G", "1.5gb": "1536M", "2 GiB": "2G", "1024G": "1T", "0.5K": "512"} {
		expect.Equal(t, expect.Must(spec.ParseSize(text)).String(), want)
	}
	expect.Equal(t, expect.Must(spec.ParseSize("2GB")), 2<<30)
	for _, text := range []string{"", "2048", "G", "0G", "-1G", "2B", "2GG", "2Gi", "1,5G", "NaNG", "InfG", "8388608T"} {
		_, err := spec.ParseSize(text)
		expect.Error(t, err, "is not a size")
	}
}
