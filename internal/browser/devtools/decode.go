package devtools

import "encoding/json"

// Two bytes of JSON, such as "0,", can decode to an element of hundreds of bytes. A message's size
// therefore does not bound the memory that it takes; these limits do.
const (
	maxValues = 1 << 20
	// maxSnapshotValues is larger, since a snapshot's elements are small, except for its Documents.
	maxSnapshotValues = 8 << 20
	maxDocuments      = 1024 // Chromium gives a page 1000 frames
)

// Decode is json.Unmarshal for what the browser has sent. It may fail with ErrTooLarge.
func Decode[T any](data []byte, into *T) error {
	limit := maxValues
	if _, isSnapshot := any(into).(*Snapshot); isSnapshot {
		limit = maxSnapshotValues
	}
	if countValues(data) > limit {
		return ErrTooLarge
	}
	return json.Unmarshal(data, into)
}

// countValues returns an upper bound on the number of elements in all the arrays of data.
func countValues(data []byte) (count int) {
	for i, inString := 0, false; i < len(data); i++ {
		switch c := data[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case !inString && (c == ',' || c == '['):
			count++
		}
	}
	return count
}

// Documents lists the documents of a Snapshot.
type Documents []Document

// UnmarshalJSON implements json.Unmarshaler. It counts the documents before it allocates them.
func (d *Documents) UnmarshalJSON(data []byte) error {
	var each []struct{}
	if err := json.Unmarshal(data, &each); err != nil {
		return err
	}
	if len(each) > maxDocuments {
		return ErrTooLarge
	}
	return json.Unmarshal(data, (*[]Document)(d))
}
