package harness

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

func TestSkillsComeWholeOrAreNamed(t *testing.T) {
	home := expect.Files{
		".claude/settings.json":    `{"hooks": {"Stop": []}, "env": {}, "model": "mine"}`,
		".claude.json":             `{"mcpServers": {"mail": {}}, "numStartups": 3}`,
		".claude/skills/deploy":    "-> ../../dotfiles/deploy",
		"dotfiles/deploy/SKILL.md": "deploy", "dotfiles/deploy/bin/run": "#!/bin/sh", "dotfiles/deploy/.env": "stays",
		".claude/skills/large/SKILL.md": "large", ".claude/skills/large/data": strings.Repeat("x", int(maxSkills)),
		".claude/skills/mail/SKILL.md": "mail", ".claude/skills/mail/login.key": "stays",
		".claude/skills/thief/SKILL.md": "-> ../../../diary", "diary": "stays",
		".claude/skills/zip/SKILL.md": "zip",
	}.Write(t, t.TempDir())
	expect.OK(t, os.Chmod(home+"/dotfiles/deploy/bin/run", 0o755))
	claude := builtInPreset(t, "claude")
	setup := expect.Must(claude.Setup(home, false))
	skills := slices.DeleteFunc(slices.Sorted(maps.Keys(setup.Files)), func(name string) bool { return !strings.Contains(name, "skills") })
	expect.Equal(t, skills, []string{".claude/skills/deploy/SKILL.md", ".claude/skills/deploy/bin/run", ".claude/skills/zip/SKILL.md"})
	expect.Equal(t, setup.Executables, []string{".claude/skills/deploy/bin/run"})
	expect.Equal(t, claude.LeftBehind(home, func(string) bool { return false }), []string{
		"hooks in ~/.claude/settings.json", "mcpServers in ~/.claude.json",
		"the skill large (too large)", "the skill mail (login.key may hold a credential)", "the skill thief (SKILL.md is not a file within it)",
	})
}
