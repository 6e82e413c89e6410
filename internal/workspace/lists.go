package workspace

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"

	"github.com/sandbox/sandbox/internal/durable"
)

// versioned is the least that the first line of a file of lists holds.
type versioned struct {
	Version int `json:"version"`
}

// writeLists durably replaces a file with a line of JSON and then the lists.
func writeLists[Head any](path string, head *Head, lists ...[]file) error {
	var data bytes.Buffer
	data.Grow(len(lists[0]) * 2 * recordHead)
	out := bufio.NewWriter(&data)
	err := json.NewEncoder(out).Encode(head)
	for _, list := range lists {
		writeList(out, list)
	}
	if err := errors.Join(err, out.Flush()); err != nil {
		return err
	}
	return durable.WriteFile(path, data.Bytes(), 0o600)
}

// readLists reads what writeLists wrote, if its version is at most newest.
func readLists[Head any](path string, head *Head, newest int) (lists [][]file, err error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	r := bufio.NewReaderSize(f, 64<<10)
	var format versioned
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
		var list []file
		list, err = readList(r, mostListed)
		lists = append(lists, list)
	}
	return nil, err
}
