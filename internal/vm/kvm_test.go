package vm

import (
	"errors"
	"os"
	"path/filepath"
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
		{amd, syscall.EACCES, "no permission", inspectDevice(KVMDevice).cure()},
		{amd, syscall.EBUSY, "unusable", "modprobe -r kvm_amd"},
		{arm, nil, "", ""},
		{arm, syscall.ENOENT, "unusable", "EL2"},
		{arm, syscall.EACCES, "no permission", inspectDevice(KVMDevice).cure()},
	} {
		err := diagnoseKVM(kvmModule(strings.NewReader(c.cpuinfo)), c.opening)
		expect.Error(t, err, c.err)
		expect.Contains(t, hint.Of(err), c.cure)
		expect.Equal(t, errors.Is(err, ErrKVMDenied), c.err == "no permission")
	}
}

func TestTheCureForADenialFitsTheDevice(t *testing.T) {
	for cure, access := range map[string]deviceAccess{
		"usermod -aG render $USER`, then log in again; where you cannot, as in CI, run `sudo chmod": {mode: 0o660, gid: 108, group: "render"},
		"newgrp kvm":      {mode: 0o660, gid: 108, group: "kvm", isMember: true},
		"--group-add 108": {mode: 0o660, gid: 108},
		"wsl.conf":        {mode: 0o600, gid: 108, group: "kvm", isMember: true, hasGroup: true},
		"no group that":   {mode: 0o660, group: "root"},
		"security module": {mode: 0o660, gid: 108, group: "kvm", hasGroup: true},
	} {
		expect.Contains(t, access.cure(), cure)
	}
	file := filepath.Join(t.TempDir(), "kvm")
	expect.OK(t, os.WriteFile(file, nil, 0o400))
	expect.Contains(t, inspectDevice(file).cure(), "chmod 666")
	expect.OK(t, os.Chmod(file, 0o060))
	expect.Contains(t, inspectDevice(file).cure(), "its mode allows you")
}
