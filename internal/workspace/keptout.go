package workspace

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/hide"
)

// A checkout or an applied change can take away the rule that has kept a file
// out. So a project remembers those files, for as long as they are there.
const (
	keptOutVersion = 1
	// flagSealed, in place of a stamp, marks a file that git encrypted. The others were ignored.
	flagSealed = 1
)

func (p Project) loadKeptOut() []filetree.File {
	// One that cannot be read is made again from the rules as they are.
	if lists, err := filetree.LoadLists(p.KeptOut, &filetree.Header{}, keptOutVersion); err == nil && len(lists) == 1 {
		return lists[0]
	}
	return nil
}

// rememberKeptOut takes a listing of the whole project, and writes only if that has news.
func (p Project) rememberKeptOut(old []filetree.File, found filetree.Listing) error {
	now := make([]filetree.File, 0, len(found.Ignored))
	for _, path := range found.Ignored {
		now = append(now, filetree.File{Path: path})
	}
	for _, h := range found.Hidden {
		if h.Reason == hide.Encrypted {
			now = append(now, filetree.File{Path: h.Path, Stamp: flagSealed})
		}
	}
	if slices.SortFunc(now, filetree.ByPath); p.KeptOut == "" || slices.Equal(now, old) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(p.KeptOut), 0o700); err != nil {
		return err
	}
	return filetree.SaveLists(p.KeptOut, &filetree.Header{Version: keptOutVersion}, now)
}
