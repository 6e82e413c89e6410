package workspace

import (
	"os"
	"path/filepath"
	"slices"
)

// A checkout or an applied change can take away the rule that has kept a file
// out. So a project remembers those files, for as long as they are there.
const (
	keptOutVersion = 1
	// flagSealed, in place of a stamp, marks a file that git encrypted. The others were ignored.
	flagSealed = 1
)

func (p Project) loadKeptOut() []file {
	// One that cannot be read is made again from the rules as they are.
	if lists, err := readLists(p.KeptOut, &versioned{}, keptOutVersion); err == nil && len(lists) == 1 {
		return lists[0]
	}
	return nil
}

// rememberKeptOut takes a listing of the whole project, and writes only if that has news.
func (p Project) rememberKeptOut(old []file, found listing) error {
	now := make([]file, 0, len(found.ignored))
	for _, path := range found.ignored {
		now = append(now, file{path: path})
	}
	for _, h := range found.hidden {
		if h.Reason == Encrypted {
			now = append(now, file{path: h.Path, stamp: flagSealed})
		}
	}
	if slices.SortFunc(now, byPath); p.KeptOut == "" || slices.Equal(now, old) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(p.KeptOut), 0o700); err != nil {
		return err
	}
	return writeLists(p.KeptOut, &versioned{keptOutVersion}, now)
}
