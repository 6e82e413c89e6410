package spec

import (
	"cmp"
	"fmt"
	"maps"
)

// The sources of a setting, besides the names of the settings files and of variables.
const (
	FromFlag    = "flag"
	FromDefault = "default"
)

// Resolved is complete settings, and where each came from.
type Resolved struct {
	Settings
	// Sources has the origin of each single value, by Setting.Name. The items of a list carry their own.
	Sources map[string]string `json:"sources"`
}

// Layer is the settings from one source.
type Layer struct {
	Source string
	Settings
}

// Resolve merges layers, of which the later win, and fills in the defaults.
func Resolve(layers ...Layer) (r Resolved, _ error) {
	for _, layer := range layers {
		if err := layer.Check(); err != nil {
			return Resolved{}, fmt.Errorf("%s: %w", layer.Source, err)
		}
		r = r.With(layer)
	}
	r = r.With(Layer{}) // which makes Sources
	for _, s := range Table {
		if s.value.fillDefault(&r.Settings) {
			r.Sources[s.Name] = FromDefault
		}
	}
	r.RAM, r.Disk = r.RAM.roundUp(), r.Disk.roundUp()
	if r.Profile == Desktop {
		r.Init, r.Sources["init"] = Systemd, r.Sources["profile"]
	}
	return r, nil
}

// With returns r with one more layer on top. It keeps only what is then in force.
func (r Resolved) With(layer Layer) Resolved {
	sources := map[string]string{}
	maps.Copy(sources, r.Sources)
	for _, s := range Table {
		if !s.value.isSet(&layer.Settings) {
			continue
		}
		if s.Replaces != "" {
			Lookup(s.Replaces).value.clear(&r.Settings)
			delete(sources, s.Replaces)
		}
		if s.value.merge(&r.Settings, &layer.Settings, layer.Source); !s.Form.IsRepeated() {
			sources[s.Name] = layer.Source
		}
	}
	if r.Network.AWSRole() == (Role{}) {
		r.Network.Role = nil
		delete(sources, "aws_role")
	}
	return Resolved{r.Settings, sources}
}

// WithLive returns r with the values of want for the settings that need no reboot.
func (r Resolved) WithLive(want Resolved) Resolved {
	r = r.With(Layer{})
	for _, s := range Table {
		if s.Change != Live {
			continue
		}
		s.value.copy(&r.Settings, &want.Settings)
		if delete(r.Sources, s.Name); want.Sources[s.Name] != "" {
			r.Sources[s.Name] = want.Sources[s.Name]
		}
	}
	return r
}

// Over returns the flags s on top of older ones. Unlike Resolved.With it keeps
// removals, such as --no-secret, since they must go on hiding what a file adds.
func (s Settings) Over(older Settings) Settings {
	for _, setting := range Table {
		if !setting.value.isSet(&s) {
			continue
		}
		if setting.Replaces != "" {
			Lookup(setting.Replaces).value.clear(&older)
		}
		setting.value.merge(&older, &s, "")
	}
	return older
}

// Entry is one value of a setting, as `status` shows it.
type Entry struct{ Label, Value, Source string }

// Entries lists the values that are in force.
func (r Resolved) Entries() (all []Entry) {
	for _, s := range Table {
		if s.Replaces != "" && r.Sources[s.Name] == FromDefault && Lookup(s.Replaces).value.isSet(&r.Settings) {
			continue
		}
		for _, e := range s.value.entries(&r.Settings) {
			all = append(all, Entry{cmp.Or(e.Label, s.Label, s.Name), e.Value, cmp.Or(e.Source, r.Sources[s.Name])})
		}
	}
	return all
}
