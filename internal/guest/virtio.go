package guest

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

const virtioBus = "/sys/bus/virtio/"

// virtioDevices returns the names of the drives and of the other devices, in
// the order in which the VMM lists them.
func virtioDevices() (drives, others []string) {
	for i := 0; ; i++ {
		name := "virtio" + strconv.Itoa(i)
		id, err := os.ReadFile(virtioBus + "devices/" + name + "/device")
		switch {
		case err != nil:
			return drives, others
		case strings.TrimSpace(string(id)) == "0x0002":
			drives = append(drives, name)
		default:
			others = append(others, name)
		}
	}
}

func probeAllButDrives() error {
	_, others := virtioDevices()
	return probe(others)
}

// probeDrives makes the first n drives appear, and returns their device files.
func probeDrives(n int) ([]string, error) {
	drives, _ := virtioDevices()
	if len(drives) < n {
		return nil, fmt.Errorf("the VM has %d drives, and %d are needed", len(drives), n)
	}
	files := make([]string, n)
	for i := range files {
		files[i] = fmt.Sprintf("/dev/vd%c", 'a'+i)
	}
	return files, probe(drives[:n])
}

func probe(devices []string) error {
	for _, name := range devices {
		if err := os.WriteFile(virtioBus+"drivers_probe", []byte(name), 0); err != nil {
			return fmt.Errorf("probe %s: %w", name, err)
		}
	}
	return nil
}
