package vm

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/hint"
)

func TestEachLackOfKVMHasItsCure(t *testing.T) {
	const intel, amd, arm = "processor\t: 0\n\nflags\t\t: fpu vmx\n", "flags : svm lm\n", "processor\t: 0\nFeatures\t: fp asimd\n"
	for _, c := range []struct {
		cpuinfo   string
		opening   error
		err, cure string
	}{
		{intel, nil, "", ""},
		{"model name : vmx\nflags : fpu svm_lock\n", nil, "no virtualisation", "firmware"},
		{"", syscall.EACCES, "no virtualisation", "firmware"},
		{intel, syscall.ENOENT, "is missing", "modprobe kvm_intel"},
		{amd, syscall.EACCES, "no permission", "usermod -aG kvm"},
		{amd, syscall.EBUSY, "unusable", "modprobe -r kvm_amd"},
		{arm, nil, "", ""},
		{arm, syscall.ENOENT, "unusable", "EL2"},
		{arm, syscall.EACCES, "no permission", "usermod -aG kvm"},
	} {
		err := diagnoseKVM(kvmModule(strings.NewReader(c.cpuinfo)), c.opening)
		expect.Error(t, err, c.err)
		expect.Contains(t, hint.Of(err), c.cure)
		expect.Equal(t, errors.Is(err, ErrKVMDenied), c.err == "no permission")
	}
}
