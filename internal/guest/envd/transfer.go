package envd

import (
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
		return who.write(name, content, metadata)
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

// write changes a file in place, as watchers expect.
func (c caller) write(name string, content io.Reader, metadata map[string]string) error {
	if err := c.makeDirs(path.Dir(name)); err != nil {
		return err
	}
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0o644)
	if err != nil {
		return err
	}
	_ = f.Chown(c.UID, c.GID) // which a live folder refuses
	_, err = io.Copy(f, content)
	return errors.Join(err, f.Close(), writeMetadata(name, metadata))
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
