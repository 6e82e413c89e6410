package wire

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/cmdline"
)

func FuzzFolderMessages(f *testing.F) {
	f.Add(AppendEntry(AppendEntry(nil, Entry{Name: "a"}), Entry{Attr{Size: 1}, "b"}))
	f.Add(append(appendMessage(nil, &FileArgs{Op: OpWrite}, "a/b"), "data"...))
	f.Fuzz(func(t *testing.T, data []byte) {
		var args FileArgs
		if path, rest, err := cutMessage(data, &args); err == nil && !bytes.Equal(append(appendMessage(nil, &args, path), rest...), data) {
			t.Fatalf("read as %+v, %q, %q", args, path, rest)
		}
		entries, err := ParseEntries(data)
		var again []byte
		for _, e := range entries {
			again = AppendEntry(again, e)
		}
		if err == nil && !bytes.Equal(again, data) {
			t.Fatalf("read as %+v", entries)
		}
	})
}

func FuzzPacketsAndWords(f *testing.F) {
	f.Add(append([]byte{0x45, 0, 0, 20}, make([]byte, 40)...))
	f.Fuzz(func(t *testing.T, payload []byte) {
		if packets := slices.Concat(slices.Collect(SplitPackets(payload))...); !bytes.HasPrefix(payload, packets) {
			t.Fatalf("the packets are %q", packets)
		}
		if words := cmdline.Split(payload); len(words) != bytes.Count(payload, []byte{0}) || !bytes.HasPrefix(payload, []byte(strings.Join(words, "\x00"))) {
			t.Fatalf("the words are %q", words)
		}
	})
}
