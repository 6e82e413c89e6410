package sparse

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// Extent is a stretch of bytes.
type Extent struct{ Offset, Length int64 }

// End returns the offset after the last byte.
func (e Extent) End() int64 { return e.Offset + e.Length }

// Append adds e, which begins no earlier than the last of list, and joins the two if they touch.
func Append(list []Extent, e Extent) []Extent {
	if n := len(list); n > 0 && e.Offset <= list[n-1].End() {
		list[n-1].Length = max(list[n-1].Length, e.End()-list[n-1].Offset)
		return list
	}
	return append(list, e)
}

// Union returns the bytes of list in order, each once.
func Union(list []Extent) (union []Extent) {
	for _, e := range slices.SortedFunc(slices.Values(list), func(a, b Extent) int { return cmp.Compare(a.Offset, b.Offset) }) {
		union = Append(union, e)
	}
	return union
}

// Without returns the bytes of list that are not in other. Both are in order.
func Without(list, other []Extent) (rest []Extent) {
	for _, e := range list {
		for offset := e.Offset; offset < e.End(); {
			for len(other) > 0 && other[0].End() <= offset {
				other = other[1:]
			}
			next := Extent{Offset: e.End()}
			if len(other) > 0 {
				next = other[0]
			}
			if end := min(e.End(), next.Offset); offset < end {
				rest = append(rest, Extent{offset, end - offset})
			}
			offset = next.End()
		}
	}
	return rest
}

// Total returns the sum of the lengths.
func Total(list []Extent) (total int64) {
	for _, e := range list {
		total += e.Length
	}
	return total
}

// Data returns the parts of these extents of f that are not holes. They may still hold zeros.
func Data(f *os.File, within ...Extent) (data []Extent, err error) {
	var next Extent // the first data that ends after the place where it was sought
	sought := int64(0)
	for _, e := range within {
		for offset := e.Offset; offset < e.End(); offset = next.End() {
			// A file with few holes is asked once for any number of extents.
			if offset < sought || offset >= next.End() {
				if next, err = nextData(f, offset); err != nil {
					return nil, err
				}
				sought = offset
			}
			if start, end := max(offset, next.Offset), min(e.End(), next.End()); start < end {
				data = append(data, Extent{start, end - start})
			}
		}
	}
	return data, nil
}

// Everything is the extent of any file.
var Everything = Extent{Length: 1 << 62}

func nextData(f *os.File, offset int64) (Extent, error) {
	start, err := f.Seek(offset, unix.SEEK_DATA)
	if errors.Is(err, syscall.ENXIO) {
		return Extent{Offset: Everything.End()}, nil
	}
	if err != nil {
		return Extent{}, err
	}
	end, err := f.Seek(start, unix.SEEK_HOLE)
	// A hole may have been punched between the two calls.
	return Extent{start, end - start}, err
}
