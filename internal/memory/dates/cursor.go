package dates

import "strings"

// cursor is a place in a text.
type cursor struct {
	s  []byte
	at int
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

// take moves past text if that comes next.
func (c *cursor) take(text string) bool {
	if end := c.at + len(text); end > len(c.s) || string(c.s[c.at:end]) != text {
		return false
	}
	c.at += len(text)
	return true
}

// number consumes the next run of digits, if its length is from least to most.
func (c *cursor) number(least, most int) (n int, ok bool) {
	end := c.at
	for ; end < len(c.s) && isDigit(c.s[end]) && end-c.at <= most; end++ {
		n = 10*n + int(c.s[end]-'0')
	}
	if end-c.at < least || end-c.at > most {
		return 0, false
	}
	c.at = end
	return n, true
}

// previous moves back to the start of the previous word, and returns that word and the
// separator after it. The word is "" if the separator is longer than two characters.
func (c *cursor) previous() (word, separator string) {
	const longestWord, longestSeparator = len("september"), len(", ")
	end := c.at
	for end > 0 && c.at-end < longestSeparator && strings.IndexByte(" ,./-", c.s[end-1]) >= 0 {
		end--
	}
	start := end
	for start > 0 && end-start <= longestWord && (isDigit(c.s[start-1]) || 'a' <= c.s[start-1] && c.s[start-1] <= 'z') {
		start--
	}
	word, separator, c.at = string(c.s[start:end]), string(c.s[end:c.at]), start
	return word, separator
}
