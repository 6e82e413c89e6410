package harness

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandbox/sandbox/internal/spec"
	"github.com/sandbox/sandbox/internal/workspace/hide"
)

// maxSkills, with maxCopied and in base64, fits into one request.
const maxSkills = 3 * spec.MiB / 2

var errTooLarge = errors.New("too large")

// skillSet is the files of some skills, by their paths in the home.
type skillSet struct {
	files       map[string][]byte
	executables []string
	size        spec.Size
}

// skills reads each of the user's skills that fits and holds no credential. It also says which it has left.
func (p Preset) skills(home string) (all skillSet, left []string) {
	all.files = map[string][]byte{}
	for _, folder := range p.Skills {
		entries, _ := os.ReadDir(filepath.Join(home, folder)) // most users have none
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), ".") {
				continue
			}
			skill, err := readSkill(home, path.Join(folder, entry.Name()), maxSkills-all.size)
			if err != nil {
				left = append(left, fmt.Sprintf("the skill %s (%v)", entry.Name(), err))
				continue
			}
			maps.Copy(all.files, skill.files)
			all.executables, all.size = append(all.executables, skill.executables...), all.size+skill.size
		}
	}
	return all, left
}

// readSkill takes a skill whole or not at all, but for its hidden files. The skill itself may be a link.
// A link within it must stay within it, since skills are often the work of strangers.
func readSkill(home, top string, room spec.Size) (skillSet, error) {
	skill := skillSet{files: map[string][]byte{}}
	if info, err := os.Stat(filepath.Join(home, top)); err != nil || !info.IsDir() {
		return skill, nil //nolint:nilerr // it is no skill
	}
	root, err := os.OpenRoot(filepath.Join(home, top))
	if err != nil {
		return skill, err
	}
	defer root.Close()
	err = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		isHidden := name != "." && strings.HasPrefix(path.Base(name), ".")
		switch {
		case err == nil && isHidden && entry.IsDir():
			return fs.SkipDir
		case err != nil || isHidden || entry.IsDir():
			return err
		}
		info, err := root.Stat(name)
		if err != nil || !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a file within it", name)
		}
		inHome := path.Join(top, name)
		if skill.size += spec.Size(info.Size()) + 2*spec.Size(len(inHome)); skill.size > room {
			return errTooLarge
		}
		data, err := root.ReadFile(name)
		if hide.ByName(name) != "" || hide.ByContent(name, data) != "" {
			return fmt.Errorf("%s may hold a credential", name)
		}
		if skill.files[inHome] = data; info.Mode()&0o100 != 0 {
			skill.executables = append(skill.executables, inHome)
		}
		return err
	})
	return skill, err
}

// LeftBehind names what of the user's set-up in home a guest does not get. It leaves out skills in folders that isShared accepts.
func (p Preset) LeftBehind(home string, isShared func(folder string) bool) (left []string) {
	for _, file := range p.Settings {
		users, _ := file.read(home) // Setup reports a mistake
		var keys []string
		for _, key := range file.Notable {
			if text := fmt.Sprint(users[key]); users[key] != nil && text != "map[]" && text != "[]" {
				keys = append(keys, key)
			}
		}
		if len(keys) > 0 {
			left = append(left, fmt.Sprintf("%s in ~/%s", strings.Join(keys, ", "), file.Path))
		}
	}
	p.Skills = slices.DeleteFunc(slices.Clone(p.Skills), isShared)
	_, skills := p.skills(home)
	return append(left, skills...)
}
