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

// number moves past the digits that come next, if there are from least to most.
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

// previous moves back to the start of the word before, and returns it and what
// joins the two. The word is "" if more than a little punctuation does.
func (c *cursor) previous() (word, joint string) {
	const longestWord, longestJoint = len("september"), len(", ")
	end := c.at
	for end > 0 && c.at-end < longestJoint && strings.IndexByte(" ,./-", c.s[end-1]) >= 0 {
		end--
	}
	start := end
	for start > 0 && end-start <= longestWord && (isDigit(c.s[start-1]) || 'a' <= c.s[start-1] && c.s[start-1] <= 'z') {
		start--
	}
	word, joint, c.at = string(c.s[start:end]), string(c.s[end:c.at]), start
	return word, joint
}
