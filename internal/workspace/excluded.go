package workspace

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/sandbox/sandbox/internal/workspace/filetree"
	"github.com/sandbox/sandbox/internal/workspace/hide"
)

// A checkout or an applied change can remove the rule that kept a file out of the guest. So a
// project records those files for as long as they exist.
const (
	excludedVersion = 1
	// flagEncrypted is the Stamp of a recorded file that git encrypted. The other recorded
	// files were ignored.
	flagEncrypted = 1
)

func (p Project) loadExcluded() []filetree.File {
	// An unreadable record is rebuilt from the current rules.
	if lists, err := filetree.LoadLists(p.KeptOut, &filetree.Header{}, excludedVersion); err == nil && len(lists) == 1 {
		return lists[0]
	}
	return nil
}

// saveExcluded records the excluded paths of a full listing, if they differ from old.
func (p Project) saveExcluded(old []filetree.File, found filetree.Listing) error {
	now := make([]filetree.File, 0, len(found.Ignored))
	for _, path := range found.Ignored {
		now = append(now, filetree.File{Path: path})
	}
	for _, h := range found.Hidden {
		if h.Reason == hide.Encrypted {
			now = append(now, filetree.File{Path: h.Path, Stamp: flagEncrypted})
		}
	}
	if slices.SortFunc(now, filetree.ByPath); p.KeptOut == "" || slices.Equal(now, old) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(p.KeptOut), 0o700); err != nil {
		return err
	}
	return filetree.SaveLists(p.KeptOut, &filetree.Header{Version: excludedVersion}, now)
}
