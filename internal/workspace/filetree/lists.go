package filetree

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"

	"github.com/sandbox/sandbox/internal/durable"
)

// MaxListed bounds the length of a list. It exceeds MaxFiles to allow for files that only one
// side has, and for git's own.
const MaxListed = 5 * MaxFiles

// Header is the part of the first line that every file of lists has.
type Header struct {
	Version int `json:"version"`
}

// SaveLists durably replaces a file with a line of JSON and then the lists.
func SaveLists[Head any](path string, head *Head, lists ...[]File) error {
	var data bytes.Buffer
	data.Grow(len(lists[0]) * 2 * recordHeaderSize)
	out := bufio.NewWriter(&data)
	err := json.NewEncoder(out).Encode(head)
	for _, list := range lists {
		WriteList(out, list)
	}
	if err := errors.Join(err, out.Flush()); err != nil {
		return err
	}
	return durable.WriteFile(path, data.Bytes(), 0o600)
}

// LoadLists reads what SaveLists wrote, and fails if its version is above newest.
func LoadLists[Head any](path string, head *Head, newest int) (lists [][]File, err error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	r := bufio.NewReaderSize(f, 64<<10)
	var format Header
	line, err := r.ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(line, &format)
	}
	if err == nil {
		err = durable.CheckVersion(path, format.Version, newest)
	}
	if err == nil {
		err = json.Unmarshal(line, head)
	}
	for err == nil {
		if _, err := r.Peek(1); errors.Is(err, io.EOF) {
			return lists, nil
		}
		var list []File
		list, err = ReadList(r, MaxListed)
		lists = append(lists, list)
	}
	return nil, err
}
