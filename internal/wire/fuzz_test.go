package wire

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/cmdline"
	"github.com/sandbox/sandbox/internal/expect"
)

func FuzzFolderMessages(f *testing.F) {
	f.Add(AppendEntry(AppendEntry(nil, Entry{Name: "a"}), Entry{Attr{Size: 1}, "b"}))
	f.Add(append(appendMessage(nil, &FileArgs{Op: OpWrite}, "a/b"), "data"...))
	f.Fuzz(func(t *testing.T, data []byte) {
		var args FileArgs
		if path, rest, err := cutMessage(data, &args); err == nil && !bytes.Equal(append(appendMessage(nil, &args, path), rest...), data) {
			t.Fatalf("read as %+v, %q, %q", args, path, rest)
		}
		if claim, rest, err := CutClaim(data); err == nil && !bytes.Equal(append(AppendClaim(nil, claim), rest...), data) {
			t.Fatalf("read as %+v, %q", claim, rest)
		}
		replies := &FileStream{Stream: &Stream{conn: recording{in: strings.NewReader(framed(Data, string(data)))}}}
		if reply, err := replies.ReceiveReply(func() []byte { return make([]byte, 8) }); err == nil && !bytes.HasSuffix(data, reply.Data) {
			t.Fatalf("read as %+v", reply)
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

// Implicit padding could carry stale bytes of the host's memory, and would make stamps differ.
func TestFixedPartsHaveNoPadding(t *testing.T) {
	expect.Equal(t,
		[]int{len(bytesOf(&FileArgs{})), len(bytesOf(&FileResult{})), len(bytesOf(&claimHead{}))},
		[]int{binary.Size(FileArgs{}), binary.Size(FileResult{}), binary.Size(claimHead{})})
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
