package spec

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Size is a number of bytes. Its units are powers of 1024 however they are
// spelled, since that is what 2G means for RAM and disks.
type Size int64

// The units of a Size.
const (
	KiB Size = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

const sizeUnits = "KMGT"

// ParseSize reads sizes such as 512M, 2G, 1.5gb and "2 GiB". A bare number is
// refused: tools disagree on whether it counts bytes or megabytes.
func ParseSize(text string) (Size, error) {
	s := strings.ToUpper(strings.TrimSpace(text))
	number := strings.TrimRight(s, sizeUnits+"IB ")
	unit := strings.TrimSpace(s[len(number):])
	n, err := strconv.ParseFloat(number, 64)
	for i, u := range strings.Split(sizeUnits, "") {
		bytes := n * float64(KiB<<(10*i))
		if err == nil && bytes >= 1 && bytes < math.MaxInt64 && (unit == u || unit == u+"B" || unit == u+"IB") {
			return Size(bytes), nil
		}
	}
	return 0, fmt.Errorf("%q is not a size such as 512M or 2G", text)
}

// String returns s exactly, in the largest unit that divides it.
func (s Size) String() string {
	for i := len(sizeUnits) - 1; i >= 0; i-- {
		if unit := KiB << (10 * i); s > 0 && s%unit == 0 {
			return fmt.Sprintf("%d%c", s/unit, sizeUnits[i])
		}
	}
	return strconv.FormatInt(int64(s), 10)
}
