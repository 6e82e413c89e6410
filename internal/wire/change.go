package wire

// WatchID names a directory of a live folder that the host watches. It is valid within one call of
// ShareFolder, and is never zero.
type WatchID uint32

// ChangeHead is the part of a Change that has a fixed size. Mask and Cookie are as in inotify(7).
type ChangeHead struct {
	Dir          WatchID
	Mask, Cookie uint32
}

// Change is something that has happened to Name in a watched directory, other than by this guest's
// request. Without a Name, IN_IGNORED ends the watch of Dir, and IN_Q_OVERFLOW stands for lost changes anywhere.
type Change struct {
	ChangeHead
	Name string
}

// WatchesFull is the Value of a reply to OpWatch that has refused a directory for the host's limit.
const WatchesFull = 1

// AppendChange adds c to the Data of a reply to OpChanges.
func AppendChange(data []byte, c Change) []byte { return appendMessage(data, &c.ChangeHead, c.Name) }

// ParseChanges undoes AppendChange.
func ParseChanges(data []byte) (changes []Change, err error) {
	for len(data) > 0 {
		var c Change
		if c.Name, data, err = cutMessage(data, &c.ChangeHead); err != nil {
			return nil, err
		}
		changes = append(changes, c)
	}
	return changes, nil
}

// AppendWatchID adds id to the Data of an OpUnwatch, or of a reply to OpWatch.
func AppendWatchID(data []byte, id WatchID) []byte { return append(data, bytesOf(&id)...) }

// ParseWatchIDs undoes AppendWatchID. It ignores an incomplete ID at the end.
func ParseWatchIDs(data []byte) (ids []WatchID) {
	for id := WatchID(0); len(data) >= len(bytesOf(&id)); ids = append(ids, id) {
		data = data[copy(bytesOf(&id), data):]
	}
	return ids
}

// SendChanged tells the guest, between two replies, that OpChanges has something for it.
// Any goroutine may call it.
func (s *FileStream) SendChanged() error { return s.Send(Signal, nil) }
