package spec

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

// given parses flags, written as "flag=value".
func given(t *testing.T, flags ...string) (settings Settings) {
	for _, flag := range flags {
		name, text, _ := strings.Cut(flag, "=")
		before := fmt.Sprint(settings)
		for _, s := range Table {
			for _, input := range s.Inputs() {
				if input.Flag == name || input.Key == name {
					expect.OK(t, s.Set(&settings, input, text))
				}
			}
		}
		expect.Equal(t, fmt.Sprint(settings) == before, false)
	}
	return settings
}

func TestEveryFieldHasOneRow(t *testing.T) {
	var settings Settings
	var check func(reflect.Value)
	check = func(table reflect.Value) {
		for field, value := range table.Fields() {
			switch value.Kind() {
			case reflect.Struct:
				check(value)
				continue
			case reflect.String:
				value.SetString("x")
			case reflect.Slice:
				value.Set(reflect.MakeSlice(field.Type, 1, 1))
			case reflect.Pointer:
				value.Set(reflect.New(field.Type.Elem()))
			default:
				value.SetInt(1)
			}
			if rows := slices.DeleteFunc(slices.Clone(Table), func(s Setting) bool { return !s.value.isSet(&settings) }); len(rows) != 1 {
				t.Errorf("%s has %d rows in Table", field.Name, len(rows))
			}
			value.SetZero()
		}
	}
	check(reflect.ValueOf(&settings).Elem())
}

func TestSettingsHaveBounds(t *testing.T) {
	for s, want := range map[*Settings]string{
		{}: "", &Defaults: "", {CPUs: maxCPUs, RAM: minRAM, Disk: maxDisk}: "",
		{Profile: "tiny"}: "no profile", {CPUs: -1}: "-1 CPUs", {CPUs: 33}: "33 CPUs",
		{RAM: 255 * MiB}: "255M of RAM", {RAM: 999 * TiB}: "999T of RAM",
		{Disk: MiB}: "disk of 1M", {Disk: 5 * TiB}: "disk of 5T",
	} {
		expect.Error(t, s.Check(), want)
	}
}

func TestChangesThatNeedARestart(t *testing.T) {
	running := given(t, "driver=qemu").Over(Defaults)
	for flags, want := range map[string][]string{
		"driver=qemu idle=1m net=open sync=manual agent=none": nil,
		"cpus=4 ram=1G driver=firecracker":                    {"2 CPUs, not 4", "2G of RAM, not 1G", "qemu, not firecracker"},
		"disk=1T":                                             {"a disk of 256G, not 1T"},
		"agent=claude":                                        {"no agent, and claude can be added only at a boot"},
	} {
		expect.Equal(t, Differences(running, given(t, strings.Fields(flags)...).Over(Defaults), Reboot), want)
	}
}

func TestAProfileAndAnImageReplaceEachOther(t *testing.T) {
	profile, image := Settings{Profile: Desktop}, Settings{Image: "ubuntu"}
	expect.Equal(t, profile.Over(image), profile)
	expect.Equal(t, Settings{}.Over(image.Over(profile)), image)
	r := expect.Must(Resolve(Layer{"file", profile}, Layer{FromFlag, image}))
	expect.Equal(t, r.Entries()[:2], []Entry{{"base", "ubuntu", FromFlag}, {"init", OwnInit, FromDefault}})
	r = expect.Must(Resolve(Layer{"file", image}, Layer{FromFlag, profile}))
	expect.Equal(t, r.Entries()[:2], []Entry{{"profile", Desktop, FromFlag}, {"init", Systemd, FromFlag}})
	_, err := Resolve(Layer{"file", Settings{Profile: Headless, Image: "ubuntu"}})
	expect.Error(t, err, "file: there is both")
}

func TestFlagsAddToTheFilesListsAndTakeFromThem(t *testing.T) {
	port := func(text string) Port { return expect.Must(ParsePort(text)) }
	file := Layer{"file", given(t, "ports=1", "ports=2", "ports=3", "secrets=A", "secrets=B", "network.allow=a.test", "aws.role="+testARN)}
	r, flags := expect.Must(Resolve(file)), Settings{}
	for _, network := range []Network{
		{Ports: []Choice[Port]{{Value: port("1"), Off: true}, {Value: port("2:20")}}},
		given(t, "publish=1:10", "no-secret=A").Network,
		{Ports: []Choice[Port]{{Value: port("1:10"), Off: true}}, Role: &Role{}},
		given(t, "network.deny=a.test", "net=open").Network,
	} {
		// What holds at once is what the next start works out afresh.
		change := Settings{Network: network}
		r, flags = r.With(Layer{FromFlag, change}), change.Over(flags)
		expect.Equal(t, r, expect.Must(Resolve(file, Layer{FromFlag, flags})))
	}
	expect.Equal(t, r.Entries()[8:], []Entry{
		{"net", "open", FromFlag}, {"deny", "a.test", FromFlag}, {"port", "127.0.0.1:3:3", "file"}, {"port", "127.0.0.1:2:20", FromFlag}, {"secret", "B", "file"},
	})
	expect.Equal(t, r.Network.Role, nil)
}
