package envd

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"os"
	"path"
	"strings"
	"syscall"

	"connectrpc.com/connect"
	"golang.org/x/sys/unix"
)

func (s *Server) download(w http.ResponseWriter, r *http.Request) {
	who, err := s.callerNamed(r.URL.Query().Get("username"))
	if err != nil {
		writeError(w, err)
		return
	}
	// Opening a pipe would wait for its other end.
	f, err := os.OpenFile(who.absolute(r.URL.Query().Get("path")), os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		writeError(w, err)
		return
	}
	defer f.Close()
	w.Header().Set("Content-Disposition", mime.FormatMediaType("inline", map[string]string{"filename": path.Base(f.Name())}))
	switch info, err := f.Stat(); {
	case err != nil || !info.Mode().IsRegular():
		writeError(w, cmp.Or(err, invalid(f.Name()+" is not a regular file")))
	case info.Size() == 0: // as the files in /proc claim
		_, _ = io.Copy(w, f)
	default:
		http.ServeContent(w, r, f.Name(), info.ModTime(), f)
	}
}

type written struct {
	Name     string            `json:"name"`
	Type     string            `json:"type"`
	Path     string            `json:"path"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

func (s *Server) upload(w http.ResponseWriter, r *http.Request) {
	files, err := s.receive(r)
	if err != nil {
		writeError(w, err)
		return
	}
	writeJSON(w, http.StatusOK, files)
}

// receive stores the body of a request, or each of its parts that is a file.
func (s *Server) receive(r *http.Request) ([]written, error) {
	who, err := s.callerNamed(r.URL.Query().Get("username"))
	if err == nil && r.Header.Get("Content-Encoding") == "gzip" {
		r.Body, err = gzip.NewReader(r.Body)
	}
	if err != nil {
		return nil, err
	}
	metadata, files := map[string]string{}, []written{}
	for header, values := range r.Header {
		if key, ok := strings.CutPrefix(header, "X-Metadata-"); ok {
			metadata[strings.ToLower(key)] = values[0]
		}
	}
	store := func(name string, content io.Reader) error {
		if name = cmp.Or(r.URL.Query().Get("path"), name); name == "" {
			return invalid("the file has no path")
		}
		name = who.absolute(name)
		files = append(files, written{path.Base(name), "file", name, metadata})
		return s.write(who, name, content, metadata)
	}
	parts, err := r.MultipartReader()
	if err != nil {
		err = store("", r.Body)
		return files, err
	}
	for {
		part, err := parts.NextPart()
		if err == io.EOF { //nolint:errorlint // a wrapped one is a body that was cut short
			return files, nil
		}
		if err == nil && part.FormName() == "file" {
			// FileName would drop the folders.
			_, parameters, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
			err = store(parameters["filename"], part)
		}
		if err != nil {
			return nil, err
		}
	}
}

// write changes a file in place, as watchers expect. It leaves the file alone until all the content has come, and has room.
func (s *Server) write(who caller, name string, content io.Reader, metadata map[string]string) error {
	whole, size, err := spool(content)
	if err != nil {
		return err
	}
	defer whole.Close()
	if err := who.makeDirs(path.Dir(name)); err != nil {
		return err
	}
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0o644)
	if err != nil {
		return err
	}
	_ = f.Chown(who.UID, who.GID) // which a live folder refuses
	return errors.Join(s.overwrite(f, whole, size), f.Close(), writeMetadata(name, metadata))
}

// overwrite has the writers of a regular file take turns.
func (s *Server) overwrite(f *os.File, content io.Reader, size int64) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if info.Mode().IsRegular() {
		turn := &s.writing[info.Sys().(*syscall.Stat_t).Ino%uint64(len(s.writing))]
		turn.Lock()
		defer turn.Unlock()
		if err := unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size); errors.Is(err, syscall.ENOSPC) {
			end, _ := f.Seek(0, io.SeekEnd)
			return errors.Join(err, f.Truncate(end)) // which frees what it did get
		}
	}
	if _, err := io.Copy(f, content); err != nil {
		return err
	}
	if now, err := f.Stat(); err != nil || !now.Mode().IsRegular() || now.Size() <= size {
		return err
	}
	return f.Truncate(size)
}

// spool returns all of content: from RAM, or from a file without a name if there is much.
func spool(content io.Reader) (io.ReadCloser, int64, error) {
	const mostInRAM = 256 << 10
	var start bytes.Buffer
	if size, err := start.ReadFrom(io.LimitReader(content, mostInRAM)); err != nil || size < mostInRAM {
		return io.NopCloser(&start), size, err
	}
	f, err := os.OpenFile("/", os.O_RDWR|unix.O_TMPFILE, 0o600)
	if err != nil {
		return nil, 0, err
	}
	size, err := io.Copy(f, io.MultiReader(&start, content))
	if err == nil {
		_, err = f.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, 0, errors.Join(err, f.Close())
	}
	return f, size, nil
}

func writeError(w http.ResponseWriter, err error) {
	statuses := map[connect.Code]int{
		connect.CodeNotFound: http.StatusNotFound, connect.CodeInvalidArgument: http.StatusBadRequest, connect.CodeUnauthenticated: http.StatusUnauthorized,
	}
	status := cmp.Or(statuses[connect.CodeOf(withCode(err))], http.StatusInternalServerError)
	if errors.Is(err, syscall.ENOSPC) {
		status = http.StatusInsufficientStorage
	}
	writeJSON(w, status, struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
	}{status, err.Error()})
}

func writeJSON[T any](w http.ResponseWriter, status int, v T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(v)
}
