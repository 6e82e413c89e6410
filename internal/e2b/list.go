package e2b

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const maxPage = 100

func (s *server) list(w http.ResponseWriter, request *http.Request) {
	query := request.URL.Query()
	wanted, err := url.ParseQuery(query.Get("metadata"))
	var after time.Time
	if err == nil && query.Has("startedAfter") {
		after, err = time.Parse(time.RFC3339, query.Get("startedAfter"))
	}
	if err != nil {
		writeError(w, refuse(http.StatusBadRequest, "the query is malformed: %v", err))
		return
	}
	states := strings.Join(query["state"], ",")
	writePage(w, query, s.records(), s.describe, func(r record) bool {
		for key, values := range wanted {
			// The SDKs escape these twice.
			key, _ = url.PathUnescape(key)
			value, _ := url.PathUnescape(values[0])
			if have, ok := r.Metadata[key]; !ok || have != value {
				return false
			}
		}
		return (states == "" || strings.Contains(states, string(r.Phase))) && !r.Started.Before(after) &&
			(!query.Has("template") || query.Get("template") == r.Template) && s.find(r.ID) != nil
	})
}

// writePage sends the newest first, unless the query asks otherwise. A page's token is the
// position of its last record, and so holds whatever comes and goes meanwhile.
func writePage[T any](w http.ResponseWriter, query url.Values, all []record, describe func(record) T, keep func(record) bool) {
	position := func(r record) string { return fmt.Sprintf("%020d%s", r.Started.UnixNano(), r.ID) }
	order := -1
	if query.Get("order") == "asc" {
		order = 1
	}
	all = slices.DeleteFunc(all, func(r record) bool {
		return query.Get("nextToken") != "" && order*strings.Compare(position(r), query.Get("nextToken")) <= 0 || !keep(r)
	})
	slices.SortFunc(all, func(a, b record) int { return order * strings.Compare(position(a), position(b)) })
	limit, _ := strconv.Atoi(query.Get("limit"))
	if limit < 1 || limit > maxPage {
		limit = maxPage
	}
	if len(all) > limit {
		all = all[:limit]
		w.Header().Set("X-Next-Token", position(all[limit-1]))
	}
	page := []T{}
	for _, r := range all {
		page = append(page, describe(r))
	}
	writeJSON(w, http.StatusOK, page)
}
