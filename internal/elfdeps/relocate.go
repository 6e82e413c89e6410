package elfdeps

import (
	"bytes"
	"debug/elf"
	"errors"
	"slices"
)

// Relocate changes a 64-bit program in place, so that it runs with another loader and finds its libraries
// in libraryDir. That holds even if it executes itself anew without an environment, as runc does.
//
// Nothing in the file moves. The directory takes the place of the build ID, which has 20 bytes,
// and the entry that names it takes the place of the one for debuggers.
func Relocate(program []byte, loader, libraryDir string) error {
	const noteHeader, entrySize = 16, 16
	f, err := elf.NewFile(bytes.NewReader(program))
	if err != nil || f.Section(".interp") == nil {
		return err // a static program needs nothing
	}
	sections := []*elf.Section{f.Section(".interp"), f.Section(".note.gnu.build-id"), f.Section(".dynamic"), f.Section(".dynstr")}
	isMissing := func(s *elf.Section) bool {
		return s == nil || s.Offset > uint64(len(program)) || s.Size > uint64(len(program))-s.Offset
	}
	errNoRoom := errors.New("it has no room for the path of its libraries")
	if slices.ContainsFunc(sections, isMissing) {
		return errNoRoom
	}
	bytesOf := func(s *elf.Section) []byte { return program[s.Offset:][:s.Size] }
	interpreter, note, entries, texts := bytesOf(sections[0]), sections[1], bytesOf(sections[2]), sections[3]
	for ; len(entries) >= entrySize; entries = entries[entrySize:] {
		if elf.DynTag(f.ByteOrder.Uint64(entries)) == elf.DT_DEBUG && len(loader) < len(interpreter) && noteHeader+len(libraryDir) < int(note.Size) {
			clear(interpreter)
			copy(interpreter, loader)
			copy(bytesOf(note)[noteHeader:], libraryDir+"\x00")
			f.ByteOrder.PutUint64(entries, uint64(elf.DT_RPATH))
			f.ByteOrder.PutUint64(entries[8:], note.Addr+noteHeader-texts.Addr)
			return nil
		}
	}
	return errNoRoom
}
