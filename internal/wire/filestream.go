package wire

import (
	"bytes"
	"errors"
	"slices"
	"unsafe"
)

const (
	// maxFileMessage leaves room for a fixed part and a path beside the data.
	maxFileMessage = MaxFileData + 8<<10
	// maxCopied is the most data that is cheaper to copy into a frame than to send after it.
	maxCopied = 64 << 10
)

var errFileMessage = errors.New("malformed message about a live folder")

// fixedPart is a struct of integers with no implicit padding. Host and guest have one
// architecture, so it is sent as it lies in memory: encoding it field by field would be much of
// the cost of a small request.
type fixedPart interface {
	FileArgs | FileResult | Attr | FileID | claimHead | ChangeHead | WatchID
}

func bytesOf[T fixedPart](fixed *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(fixed)), unsafe.Sizeof(*fixed))
}

// A message is its fixed part, a name that ends in NUL, and whatever follows.
func appendMessage[T fixedPart](b []byte, fixed *T, name string) []byte {
	return append(append(append(b, bytesOf(fixed)...), name...), 0)
}

func cutMessage[T fixedPart](b []byte, fixed *T) (name string, rest []byte, err error) {
	text, rest, found := bytes.Cut(b[copy(bytesOf(fixed), b):], []byte{0})
	if !found {
		return "", nil, errFileMessage
	}
	return string(text), rest, nil
}

// FileStream is the Stream of ShareFolder. One goroutine may send, and one receive.
type FileStream struct {
	*Stream
	// Changed, if set, is called by ReceiveReply for each SendChanged.
	Changed func()
	frame   Frame
}

func sendMessage[T fixedPart](s *FileStream, fixed *T, name string, data []byte) error {
	s.frame = appendMessage(append(s.frame[:0], make([]byte, frameHeaderSize)...), fixed, name)
	if len(data) <= maxCopied {
		s.frame, data = append(s.frame, data...), nil
	}
	return s.send(Data, s.frame, data)
}

// SendRequest is for the guest.
func (s *FileStream) SendRequest(r FileRequest) error {
	return sendMessage(s, &r.FileArgs, r.Path, r.Data)
}

// ReceiveRequest is for the host. The request's Data is valid until the next.
func (s *FileStream) ReceiveRequest() (r FileRequest, err error) {
	kind, payload, err := s.receive(maxFileMessage)
	if err != nil {
		return r, err
	}
	if kind != Data {
		return r, unexpected(kind)
	}
	r.Path, r.Data, err = cutMessage(payload, &r.FileArgs)
	return r, err
}

// SendReply is for the host.
func (s *FileStream) SendReply(r FileReply) error { return sendMessage(s, &r.FileResult, "", r.Data) }

// ReceiveReply is for the guest. Once a reply has begun it calls buffer, and reads the Data into
// the result, or into new memory if that is too small.
func (s *FileStream) ReceiveReply(buffer func() []byte) (r FileReply, err error) {
	var head [unsafe.Sizeof(r.FileResult) + 1]byte
	kind, size, err := s.receiveHeader(maxFileMessage)
	for err == nil && kind == Signal && size == 0 && s.Changed != nil {
		s.Changed()
		kind, size, err = s.receiveHeader(maxFileMessage)
	}
	if err != nil {
		return r, err
	}
	if size -= len(head); kind != Data || size < 0 {
		return r, errFileMessage
	}
	if err := s.read(head[:]); err != nil {
		return r, err
	}
	copy(bytesOf(&r.FileResult), head[:])
	r.Data = slices.Grow(slices.Clip(buffer())[:0], size)[:size]
	return r, s.read(r.Data)
}

// AppendEntry adds e to the Data of a reply to OpList.
func AppendEntry(data []byte, e Entry) []byte { return appendMessage(data, &e.Attr, e.Name) }

// ParseEntries undoes AppendEntry.
func ParseEntries(data []byte) (entries []Entry, err error) {
	for len(data) > 0 {
		var e Entry
		if e.Name, data, err = cutMessage(data, &e.Attr); err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	return entries, nil
}
