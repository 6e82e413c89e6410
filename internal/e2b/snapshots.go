package e2b

import (
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"
)

// A client's snapshot outlives its sandbox, so it is a sandbox of its own.

type snapshotRequest struct {
	Name   string
	Memory *bool
}

type snapshotInfo struct {
	ID    string   `json:"snapshotID"`
	Names []string `json:"names"`
}

var snapshotName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\w./-]{1,100}(:[\w.-]{1,100})?$`) })

func withTag(name string) string {
	if strings.Contains(name, ":") {
		return name
	}
	return name + ":default"
}

func describeSnapshot(r record) snapshotInfo {
	if r.Name == "" {
		return snapshotInfo{withTag(r.ID), []string{}}
	}
	return snapshotInfo{r.Name, []string{r.Name}}
}

// findSnapshot returns the latest with that name or ID, or nil.
func (s *server) findSnapshot(name string) (found *rental) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.rentals {
		if r.record.Phase == frozen && describeSnapshot(r.record).ID == withTag(name) && (found == nil || r.record.Started.After(found.record.Started)) {
			found = r
		}
	}
	return found
}

// saveSnapshot replaces a snapshot of the same name.
func (s *server) saveSnapshot(source *rental, body *snapshotRequest) (info snapshotInfo, _ error) {
	label, _, _ := strings.Cut(body.Name, ":")
	switch {
	case isFalse(body.Memory):
		return info, refuse(http.StatusBadRequest, "a snapshot here always has the sandbox's memory")
	case body.Name != "" && (!snapshotName().MatchString(body.Name) || label == baseTemplate || s.templates[label] != nil):
		return info, refuse(http.StatusBadRequest, "%.100q cannot name a snapshot; use letters, digits and dashes, and no template's name", body.Name)
	case body.Name != "":
		body.Name = withTag(body.Name)
	}
	r, err := s.reserveAs("snapshot-", func() error { return nil })
	if err != nil {
		return info, err
	}
	old, narrowed := s.findSnapshot(body.Name), s.read(source).Narrowed
	err = s.launch(r, func() error {
		if err := s.sandboxOf(source).CopyAs(s.life, r.name(), true); err != nil {
			return err
		}
		return s.update(r, func(now *record) {
			now.Phase, now.Source, now.Name, now.Started = frozen, source.id, body.Name, time.Now()
			now.Grants, now.Narrowed = s.grants(), narrowed
		})
	})
	if err == nil && old != nil {
		err = s.change(old, func(record) error { return s.remove(old) })
	}
	return describeSnapshot(s.read(r)), err
}

func (s *server) listSnapshots(w http.ResponseWriter, request *http.Request) {
	query := request.URL.Query()
	source, name := query.Get("sandboxID"), query.Get("name")
	writePage(w, query, s.records(), describeSnapshot, func(r record) bool {
		id := describeSnapshot(r).ID
		return r.Phase == frozen && (source == "" || source == r.Source) && (name == "" || name == id || strings.HasPrefix(id, name+":"))
	})
}

func (s *server) removeSnapshot(request *http.Request, _ *none) (none, error) {
	r := s.findSnapshot(request.PathValue("id"))
	if r == nil {
		return none{}, refuse(http.StatusNotFound, "there is no snapshot %.100q", request.PathValue("id"))
	}
	return none{}, s.change(r, func(record) error { return s.remove(r) })
}
