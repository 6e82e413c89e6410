package soak

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os/exec"
	"slices"
	"syscall"

	"github.com/sandbox/sandbox/test/rig"
)

// served is the part of the soak that goes through `sandbox serve`. A kill of the CLI meets the server.
type served struct {
	*soak
	server  *exec.Cmd
	client  rig.E2B
	rentals []*rental
}

type rental struct {
	box
	rig.Rental
}

const maxRentals, allDay = 3, `{"timeout": 86400}`

var servedOperations = []func(*served, *rental){
	(*served).upload, (*served).upload, (*served).command, (*served).command, (*served).read,
	(*served).pause, (*served).pauseWithoutRAM, (*served).forkRental, (*served).cloneBySnapshot, (*served).kill,
}

func (s *served) start() {
	s.server = s.binary(s.Context(), slices.Concat([]string{"serve", "--listen", "127.0.0.1:0", "--pool", "1"}, small)...)
	var err error
	s.client, err = rig.Serve(s.server, s.binary(s.Context(), "serve", "--env"))
	s.must(err)
}

func (s *served) operate() {
	if s.server == nil {
		s.start()
	}
	if n := s.dice.IntN(len(s.rentals) + 1); n == len(s.rentals) && n < maxRentals {
		s.create("base", disks{{}})
	} else if r := s.rentals[n%len(s.rentals)]; s.post(r, "connect", allDay) {
		servedOperations[s.dice.IntN(len(servedOperations))](s, r)
	}
	s.reconcile()
}

// request is attempt for a call to the server, which it starts again after a kill.
func (s *served) request(b *box, what string, call func() error) bool {
	before := s.kills[cli]
	acknowledged := s.disturb(b, []string{"serve " + what, b.name}, func(meanwhile meanwhile) error {
		return meanwhile.during(s.server.Process, call)
	})
	if s.kills[cli] != before {
		_ = s.server.Wait() // it was killed
		s.start()
	}
	return acknowledged
}

func (s *served) post(r *rental, action, body string) bool {
	return s.request(&r.box, action, func() error {
		_, err := s.client.Call(http.MethodPost, "/sandboxes/"+r.SandboxID+"/"+action, []byte(body))
		return err
	})
}

func (s *served) add(made rig.Rental, promised disks) {
	s.rentals = append(s.rentals, &rental{box{name: made.Name(), disks: promised}, made})
}

// create may have any of the server's sandboxes killed meanwhile, such as the pool's.
func (s *served) create(template string, promised disks) {
	var made rig.Rental
	before := maps.Clone(s.kills)
	if s.request(&box{name: "e2b-*"}, "create", func() (err error) {
		made, err = rig.Ask[rig.Rental](s.client, http.MethodPost, "/v2/sandboxes", fmt.Sprintf(`{"timeout": 86400, "templateID": %q}`, template))
		return err
	}) {
		s.add(made, promised)
	}
	for _, r := range s.rentals {
		if !maps.Equal(before, s.kills) {
			r.crash()
		}
	}
}

func (s *served) upload(r *rental) {
	s.promise(&r.box, cached, func() bool {
		return s.request(&r.box, "upload", func() error { return s.client.Write(r.Rental, "/workspace/"+s.newFile(), content(s.newFile())) })
	})
}

func (s *served) command(r *rental) {
	s.promise(&r.box, durable, func() bool {
		return s.request(&r.box, "command", func() error { return s.client.Run(r.Rental, "cd /workspace && "+s.script()+" && sync") })
	})
}

func (s *served) read(r *rental) { s.verify(&r.box) }

func (s *served) pause(r *rental) {
	s.post(r, "pause", "")
	r.disks = r.disks.flushed()
}

func (s *served) pauseWithoutRAM(r *rental) {
	s.post(r, "pause", `{"memory": false}`)
	r.disks = r.disks.flushed()
}

func (s *served) forkRental(r *rental) {
	var forks []struct{ Sandbox rig.Rental }
	if len(s.rentals) <= maxRentals && s.request(&r.box, "fork", func() (err error) {
		forks, err = rig.Ask[[]struct{ Sandbox rig.Rental }](s.client, http.MethodPost, "/sandboxes/"+r.SandboxID+"/fork", allDay)
		return err
	}) {
		s.add(forks[0].Sandbox, r.disks.flushed())
	}
}

func (s *served) cloneBySnapshot(r *rental) {
	if name := fmt.Sprint("saved", s.step); len(s.rentals) <= maxRentals && s.post(r, "snapshots", fmt.Sprintf(`{"name": %q}`, name)) {
		s.create(name, r.disks.flushed())
	}
}

// kill leaves one that was cut short to reconcile.
func (s *served) kill(r *rental) {
	s.verify(&r.box)
	s.request(&r.box, "kill", func() error { return s.client.Kill(r.Rental) })
	s.rentals = slices.DeleteFunc(s.rentals, func(other *rental) bool { return other == r })
}

// reconcile checks that the server lists every sandbox that it has promised. It deletes the others, and all snapshots.
func (s *served) reconcile() {
	listed, err := rig.Ask[[]rig.Rental](s.client, http.MethodGet, "/v2/sandboxes", "")
	s.must(err)
	for _, r := range s.rentals {
		i := slices.Index(listed, r.Rental)
		if i < 0 {
			s.must(fmt.Errorf("the server has lost %s", r.name))
		}
		listed = slices.Delete(listed, i, i+1)
	}
	for _, stray := range listed {
		s.must(s.client.Kill(stray))
	}
	snapshots, err := rig.Ask[[]struct{ SnapshotID string }](s.client, http.MethodGet, "/snapshots", "")
	for _, snapshot := range snapshots {
		_, failure := s.client.Call(http.MethodDelete, "/templates/"+snapshot.SnapshotID, nil)
		err = errors.Join(err, failure)
	}
	s.must(err)
}

func (s *served) finish() {
	if s.server == nil {
		return
	}
	for _, r := range s.rentals {
		s.verify(&r.box)
		s.must(s.client.Kill(r.Rental))
	}
	s.must(s.server.Process.Signal(syscall.SIGTERM))
	s.must(s.server.Wait())
	s.expectNone("home/serve/sandboxes/*")
}
