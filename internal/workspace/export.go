package workspace

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/workspace/filetree"
)

// Export is the files of a project that a guest may see, for a guest that has no copy to keep in step.
// It lacks git's own folders, and the files that git encrypts.
type Export struct{ session *session }

// OpenExport lists the project. The caller must Close the result.
func (p Project) OpenExport(ctx context.Context) (_ Export, err error) {
	s := &session{Workspace: &Workspace{Project: p}, excluded: p.loadExcluded()}
	if s.found, err = p.list(ctx, nil, s.excluded); err == nil {
		err = s.openListed()
	}
	return Export{s}, err
}

// Close releases the project's folders.
func (e Export) Close() { e.session.close() }

// Each calls visit for each file or link that pick selects, in order.
func (e Export) Each(pick func(name string) bool, visit func(*tar.Header, io.Reader) error) error {
	for _, f := range e.session.found.Files {
		if f.Encrypted || !pick(f.Path) {
			continue
		}
		if err := e.visitOne(f, visit); err != nil {
			return err
		}
	}
	return nil
}

func (e Export) visitOne(f filetree.ListedFile, visit func(*tar.Header, io.Reader) error) error {
	s := e.session
	if !f.Exempt {
		if why, err := s.findSecret(s.host, f.File, nil); why != "" || errors.Is(err, fs.ErrPermission) {
			return nil
		} else if err != nil {
			return err
		}
	}
	header := &tar.Header{Typeflag: tar.TypeReg, Name: f.Path, Mode: int64(f.Perm), Size: f.Size, ModTime: time.Unix(0, f.Mtime)}
	if !f.IsFile() {
		target, err := s.host.Read(f.File)
		if err != nil {
			return err
		}
		header.Typeflag, header.Linkname, header.Size = tar.TypeSymlink, string(target), 0
		return visit(header, strings.NewReader(""))
	}
	content, err := s.host.Open(f.File)
	if err != nil {
		return err
	}
	defer content.Close()
	return visit(header, io.LimitReader(content, f.Size))
}
