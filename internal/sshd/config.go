package sshd

import (
	"fmt"
	"strings"
)

// Domain is appended to a sandbox's name to make its SSH host name.
const Domain = ".sandbox"

// Options returns the settings with which OpenSSH reaches a sandbox through
// proxy, a command that takes the host's name as one more argument.
func Options(user string, proxy []string) []string {
	words := make([]string, len(proxy))
	for i, word := range proxy {
		words[i] = strings.ReplaceAll(quote(word), "%", "%%")
	}
	return []string{
		// Unlike %h, %n keeps its capitals.
		"ProxyCommand " + strings.Join(words, " ") + " '%n'",
		"User " + user,
		// Each connection has a new host key, which ssh would warn about.
		"StrictHostKeyChecking no",
		"UserKnownHostsFile /dev/null",
		"LogLevel ERROR",
	}
}

// Config returns a block of ssh_config for every sandbox. It also spells out
// one name, since editors list only hosts without wildcards.
func Config(name string, options []string) string {
	// Before 9.6, OpenSSH lets a quote in a host's name reach the shell.
	return fmt.Sprintf("Host %s%s *%[2]s \"!*'*\"\n  %s", name, Domain, strings.Join(options, "\n  "))
}

func quote(word string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./="
	if word != "" && strings.Trim(word, plain) == "" {
		return word
	}
	// ssh checks the quoting first, and unlike a shell treats a backslash within quotes as an escape.
	return "'" + strings.NewReplacer(`'`, `'\''`, `\`, `'\\'`).Replace(word) + "'"
}
