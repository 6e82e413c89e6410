package filetree

import (
	"bufio"
	"bytes"
	"testing"

	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/sandbox/sandbox/internal/git"
)

func FuzzList(f *testing.F) {
	encode := func(files []File) []byte {
		var data bytes.Buffer
		w := bufio.NewWriter(&data)
		WriteList(w, files)
		_ = w.Flush()
		return data.Bytes()
	}
	f.Add(encode([]File{{Path: "gone"}, {Path: "a/b", Entry: git.Entry{Mode: filemode.Symlink, ID: git.BlobID(nil)}, Size: 3, Stamp: 1}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		files, err := ReadList(bufio.NewReaderSize(bytes.NewReader(data), 64<<10), 100)
		if err == nil && !bytes.HasPrefix(data, encode(files)) {
			t.Fatalf("read as %v", files)
		}
	})
}
