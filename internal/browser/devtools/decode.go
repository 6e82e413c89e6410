package devtools

import "encoding/json"

// Two bytes of JSON, such as "0,", can stand for an element of hundreds of bytes.
// So the size of a message does not bound what it decodes to, and these do.
const (
	maxValues = 1 << 20
	// maxSnapshotValues is larger, since a snapshot's elements are small but for its Documents.
	maxSnapshotValues = 8 << 20
	maxDocuments      = 1024 // Chromium gives a page 1000 frames
)

// Decode is json.Unmarshal for what the browser has sent. It may fail with ErrTooLarge.
func Decode[T any](data []byte, into *T) error {
	most := maxValues
	if _, isSnapshot := any(into).(*Snapshot); isSnapshot {
		most = maxSnapshotValues
	}
	if countValues(data) > most {
		return ErrTooLarge
	}
	return json.Unmarshal(data, into)
}

// countValues returns no less than the number of elements in all the arrays of data.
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

// Documents are those of a Snapshot.
type Documents []Document

// UnmarshalJSON implements json.Unmarshaler. It counts them before it makes room for them.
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
