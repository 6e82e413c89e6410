package guestram

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/sandbox/sandbox/internal/sparse"
)

// Process reads and writes a guest's RAM in its VMM, by offsets of the saved file.
type Process struct {
	// Memory is the VMM's whole address space.
	Memory *os.File
	// Regions are the addresses of the guest's RAM, in the order of the file.
	Regions []sparse.Extent
	pagemap *os.File
	dir     string
}

// OpenProcess fails where a process may not debug its child, as under Yama's ptrace_scope 2.
func OpenProcess(pid int) (*Process, error) {
	dir := "/proc/" + strconv.Itoa(pid)
	memory, err := os.OpenFile(dir+"/mem", os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	pagemap, err := os.Open(dir + "/pagemap")
	if err != nil {
		return nil, errors.Join(err, memory.Close())
	}
	return &Process{Memory: memory, pagemap: pagemap, dir: dir}, nil
}

// Close ends all access. It may be called on nil.
func (p *Process) Close() {
	if p != nil {
		_, _ = p.Memory.Close(), p.pagemap.Close()
	}
}

// Size returns how much RAM the regions have.
func (p *Process) Size() int64 { return sparse.Total(p.Regions) }

// ReadAt implements io.ReaderAt.
func (p *Process) ReadAt(b []byte, offset int64) (int, error) {
	return p.access(p.Memory.ReadAt, b, offset)
}

// WriteAt implements io.WriterAt.
func (p *Process) WriteAt(b []byte, offset int64) (int, error) {
	return p.access(p.Memory.WriteAt, b, offset)
}

func (p *Process) access(do func([]byte, int64) (int, error), b []byte, offset int64) (done int, err error) {
	for _, region := range p.Regions {
		if 0 <= offset && offset < region.Length {
			n, err := do(b[done:done+int(min(int64(len(b)-done), region.Length-offset))], region.Offset+offset)
			if done += n; err != nil || done == len(b) {
				return done, err
			}
			offset += int64(n)
		}
		offset -= region.Length
	}
	return done, fmt.Errorf("an access beyond the guest's %d MiB of RAM", p.Size()>>20)
}

// The bits of an entry of /proc/PID/pagemap.
const (
	pagePresent = 1 << 63
	pageSwapped = 1 << 62
	pageOfFile  = 1 << 61
)

// ownPages returns the pages that the process has written, in RAM or in swap.
func (p *Process) ownPages() (own []sparse.Extent, _ error) {
	const entrySize = 8
	page, offset, buffer := int64(os.Getpagesize()), int64(0), make([]byte, 128<<10)
	for _, region := range p.Regions {
		for at, end := region.Offset/page*entrySize, region.End()/page*entrySize; at < end; at += int64(len(buffer)) {
			entries := buffer[:min(int64(len(buffer)), end-at)]
			if _, err := p.pagemap.ReadAt(entries, at); err != nil {
				return nil, err
			}
			for entry := range slices.Chunk(entries, entrySize) {
				if bits := binary.NativeEndian.Uint64(entry); bits&(pagePresent|pageSwapped) != 0 && bits&pageOfFile == 0 {
					own = sparse.Append(own, sparse.Extent{Offset: offset, Length: page})
				}
				offset += page
			}
		}
	}
	return own, nil
}

// anonymous returns the RAM that is not mapped from a file: all of it after a boot,
// and otherwise what the guest has given back through its balloon.
func (p *Process) anonymous() (found []sparse.Extent, _ error) {
	maps, err := os.Open(p.dir + "/maps")
	if err != nil {
		return nil, err
	}
	defer maps.Close()
	lines := bufio.NewScanner(maps)
	for lines.Scan() {
		const inodeField = 4
		if fields := strings.Fields(lines.Text()); fields[inodeField] == "0" {
			var start, end uint64
			if _, err := fmt.Sscanf(fields[0], "%x-%x", &start, &end); err != nil {
				return nil, err
			}
			found = append(found, p.offsetsOf(int64(start), int64(end))...)
		}
	}
	return found, lines.Err()
}

// offsetsOf returns the guest's RAM between two addresses.
func (p *Process) offsetsOf(start, end int64) (found []sparse.Extent) {
	var offset int64
	for _, region := range p.Regions {
		if from, to := max(start, region.Offset), min(end, region.End()); from < to {
			found = append(found, sparse.Extent{Offset: offset + from - region.Offset, Length: to - from})
		}
		offset += region.Length
	}
	return found
}
