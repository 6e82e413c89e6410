package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandbox/sandbox/internal/policy"
	"github.com/sandbox/sandbox/internal/sandbox"
	"github.com/sandbox/sandbox/internal/spec"
)

const (
	defaultTimeout, maxTimeout = 5 * time.Minute, 24 * time.Hour
	maxForks                   = 100
)

type timeoutRequest struct{ Timeout *int64 }

func (t timeoutRequest) duration() (time.Duration, error) {
	if t.Timeout == nil {
		return defaultTimeout, nil
	}
	if *t.Timeout < 0 || *t.Timeout > int64(maxTimeout/time.Second) {
		return 0, refuse(http.StatusBadRequest, "a timeout is from 0 to %.0f seconds", maxTimeout.Seconds())
	}
	return time.Duration(*t.Timeout) * time.Second, nil
}

type createRequest struct {
	timeoutRequest
	TemplateID         string
	Metadata, EnvVars  map[string]string
	CPUCount, MemoryMB int32
	AutoPause          bool
	AutoPauseMemory    *bool
	AutoResume         struct{ Enabled bool }
	HasInternet        *bool `json:"allow_internet_access"`
	Network            struct {
		AllowPublicTraffic                                          *bool
		AllowOut, DenyOut                                           []string
		Rules, EgressProxy, MaskRequestHost, DNSServers, HTTPSPorts json.RawMessage
	}
	MCP, IAM, VolumeMounts json.RawMessage
}

func isFalse(given *bool) bool { return given != nil && !*given }

// flags returns the settings that a client has asked for, none of which is more than the operator's.
func (s *server) flags(c *createRequest) (spec.Settings, error) {
	n := c.Network
	for name, value := range map[string]json.RawMessage{
		"mcp": c.MCP, "iam": c.IAM, "volumes": c.VolumeMounts, "network rules": n.Rules, "an egress proxy": n.EgressProxy,
		"mask_request_host": n.MaskRequestHost, "dns_servers": n.DNSServers, "https_ports": n.HTTPSPorts,
	} {
		if !slices.Contains([]string{"", "null", "{}", "[]"}, string(value)) {
			return spec.Settings{}, refuse(http.StatusBadRequest, "this server does not support %s", name)
		}
	}
	if int(c.CPUCount) > s.settings.CPUs || spec.Size(c.MemoryMB)*spec.MiB > s.settings.RAM {
		return spec.Settings{}, refuse(http.StatusBadRequest, "a sandbox has at most the server's --cpus %d and --ram %v", s.settings.CPUs, s.settings.RAM)
	}
	given := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(c.EnvVars)) {
		given["env"] = append(given["env"], name+"="+c.EnvVars[name])
	}
	if c.CPUCount != 0 {
		given["cpus"] = []string{strconv.Itoa(int(c.CPUCount))}
	}
	if c.MemoryMB != 0 {
		given["ram"] = []string{fmt.Sprint(c.MemoryMB, "M")}
	}
	flags, err := s.m.Env.ParseFlags(given)
	if err == nil {
		flags.Network, err = narrow(n.AllowOut, n.DenyOut, isFalse(c.HasInternet))
	}
	return flags, err
}

// narrow only ever denies: a host that a client allows is reached only if the operator allows it too.
func narrow(allow, deny []string, isOffline bool) (n spec.Network, err error) {
	switch isOffline = isOffline || slices.Contains(deny, "0.0.0.0/0"); {
	case isOffline && len(allow) == 0:
		return spec.Network{Mode: policy.None}, nil
	case isOffline:
		for _, text := range allow {
			host, err := policy.ParsePattern(text)
			if err != nil {
				return n, refuse(http.StatusBadRequest, "allow_out: %v", err)
			}
			n.Only = append(n.Only, host)
		}
		return n, nil
	case len(allow) > 0 && len(deny) > 0:
		return n, refuse(http.StatusBadRequest, "allow_out makes exceptions here only to a denial of all traffic; deny all, or only what is to be denied")
	}
	if n.Rules, err = spec.ParseRules(deny, true); err != nil {
		return n, refuse(http.StatusBadRequest, "deny_out: %v", err)
	}
	return n, nil
}

// createOnce gives every call with one key the same sandbox. Without a key, a sandbox whose client has left is of no use to anyone.
func (s *server) createOnce(request *http.Request, c *createRequest) (connection, error) {
	key := request.Header.Get("Idempotency-Key")
	if key == "" {
		return s.create(request.Context(), c, "")
	}
	made, err, _ := s.creating.Do(key, func() (any, error) {
		for _, r := range s.records() {
			if r.IdempotencyKey == key && s.find(r.ID) != nil {
				return s.connectionOf(r), nil
			}
		}
		return s.create(s.life, c, key)
	})
	return made.(connection), err
}

func (s *server) create(client context.Context, c *createRequest, key string) (reply connection, err error) {
	c.TemplateID = cmp.Or(c.TemplateID, baseTemplate)
	timeout, err := c.duration()
	if err != nil {
		return reply, err
	}
	flags, err := s.flags(c)
	if err != nil {
		return reply, err
	}
	if c.AutoResume.Enabled && !c.AutoPause {
		return reply, refuse(http.StatusBadRequest, "auto_resume needs on_timeout to be pause")
	}
	snapshot := s.findSnapshot(c.TemplateID)
	r, err := s.start(c.TemplateID, snapshot, flags)
	if err != nil {
		return reply, err
	}
	if client.Err() != nil {
		s.m.Report.Warnf("a client has given up before its sandbox of %s was ready; the first start of each size is the slowest", c.TemplateID)
		return reply, errors.Join(client.Err(), s.change(r, func(record) error { return s.remove(r) }))
	}
	wanted := record{
		Template: c.TemplateID, Metadata: c.Metadata, IdempotencyKey: key,
		PausesAtEnd: c.AutoPause, DropsRAM: isFalse(c.AutoPauseMemory), AutoResumes: c.AutoResume.Enabled,
	}
	if wanted.Narrowed = flags.Network; snapshot != nil {
		wanted.Narrowed = spec.Settings{Network: flags.Network}.Over(spec.Settings{Network: s.read(snapshot).Narrowed}).Network
	}
	if isFalse(c.Network.AllowPublicTraffic) {
		wanted.TrafficToken = randomHex(24)
	}
	return s.claim(r, wanted, timeout)
}

// start returns an unclaimed sandbox that runs. snapshot is the one with the template's name, or nil.
func (s *server) start(template string, snapshot *rental, flags spec.Settings) (r *rental, err error) {
	named, isNamed := s.templates[template]
	opts, isPooled := s.Up, false
	switch {
	case isNamed:
		if err := s.awaitImage(named); err != nil {
			return nil, err
		}
		flags = flags.Over(named.system)
	case snapshot != nil:
		opts = sandbox.UpOptions{Restart: true} // it remembers the rest
	case template != baseTemplate:
		names := append([]string{baseTemplate}, slices.Sorted(maps.Keys(s.templates))...)
		return nil, refuse(http.StatusNotFound, "template %.80q not found; this server has %s", template, strings.Join(names, ", "))
	case flags.CPUs == 0 && flags.RAM == 0:
		select {
		case r = <-s.pool:
			isPooled = true
		default:
		}
	}
	if isPooled && s.sandboxOf(r).CheckExists() == nil && len(flags.Env)+len(flags.Network.Rules)+len(flags.Network.Only) == 0 && flags.Network.Mode == "" {
		return r, nil
	}
	if !isPooled {
		if r, err = s.reserve(); err != nil {
			return nil, err
		}
	}
	opts.Flags = flags.Over(opts.Flags)
	return r, s.launch(r, func() error {
		if snapshot != nil && !isNamed {
			if err := s.sandboxOf(snapshot).CopyAs(s.life, r.name(), false); err != nil {
				return err
			}
		}
		_, err := s.sandboxOf(r).Up(s.life, opts)
		return err
	})
}

// launch has do make r's sandbox, once few enough others are starting. If that fails, nothing is left of r.
func (s *server) launch(r *rental, do func() error) error {
	return s.change(r, func(record) error {
		s.starts <- struct{}{}
		defer func() { <-s.starts }()
		err := do()
		if err != nil {
			err = errors.Join(err, s.remove(r))
		}
		return err
	})
}

// claim gives a started sandbox to a client.
func (s *server) claim(r *rental, wanted record, timeout time.Duration) (connection, error) {
	err := s.change(r, func(record) error {
		settings, err := s.sandboxOf(r).Settings()
		wanted.Version, wanted.ID, wanted.Phase, wanted.Token = formatVersion, r.id, running, randomHex(24)
		wanted.Grants = s.grants()
		wanted.CPUs, wanted.RAM, wanted.Started, wanted.Ends = settings.CPUs, int64(settings.RAM), time.Now(), time.Now().Add(timeout)
		if err == nil {
			err = s.update(r, func(now *record) { *now = wanted })
		}
		if err != nil {
			err = errors.Join(err, s.remove(r))
		}
		return err
	})
	return s.connectionOf(wanted), err
}

// fillPool has each of its goroutines hold one sandbox ready, until ctx ends.
func (s *server) fillPool(ctx context.Context) {
	for range s.Pool {
		s.work.Go(func() {
			for ctx.Err() == nil {
				r, err := s.reserve()
				if err == nil {
					err = s.launch(r, func() error { return s.warmUp(ctx, r) })
				}
				if err != nil {
					if _, isFull := errors.AsType[*refusal](err); !isFull && ctx.Err() == nil {
						s.m.Report.Warnf("the pool could not be filled: %v", err)
					}
					select {
					case <-time.After(2 * time.Second):
					case <-ctx.Done():
					}
					continue
				}
				select {
				case s.pool <- r:
				case <-ctx.Done():
					_ = s.change(r, func(record) error { return s.remove(r) }) // or the next server does
				}
			}
		})
	}
}

// warmUp starts r, and has the guest do all that a first command would wait for.
func (s *server) warmUp(ctx context.Context, r *rental) error {
	box := s.sandboxOf(r)
	if _, err := box.Up(ctx, s.Up); err != nil {
		return err
	}
	return box.WarmUpE2B(ctx)
}

type forkRequest struct {
	timeoutRequest
	Count int
}

type forkResult struct {
	Sandbox *connection `json:"sandbox,omitempty"`
	Error   *refusal    `json:"error,omitempty"`
}

func (s *server) fork(source *rental, f *forkRequest) (results []forkResult, err error) {
	timeout, err := f.duration()
	if f.Count = cmp.Or(f.Count, 1); err == nil && (f.Count < 1 || f.Count > maxForks) {
		err = refuse(http.StatusBadRequest, "a count is from 1 to %d", maxForks)
	}
	var forks []*rental
	var names []string
	for err == nil && len(forks) < f.Count {
		var r *rental
		if r, err = s.reserve(); err == nil {
			forks, names = append(forks, r), append(names, r.name())
		}
	}
	if err == nil {
		err = s.change(source, func(record) error { return s.sandboxOf(source).Fork(s.life, names) })
	}
	wanted := s.read(source)
	wanted.IdempotencyKey = ""
	for _, r := range forks {
		if err != nil {
			_ = s.change(r, func(record) error { return s.remove(r) }) // or the next server does
		} else if claimed, failure := s.claim(r, wanted, timeout); failure != nil {
			results = append(results, forkResult{Error: asRefusal(failure)})
		} else {
			results = append(results, forkResult{Sandbox: &claimed})
		}
	}
	return results, err
}
