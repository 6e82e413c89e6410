// Vmm takes QEMU's place in the tests of package hostile. It runs no guest: it
// hands the guest's ends of the link and the console to the test, and agrees to
// whatever its monitor is told, but for saving.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net"
	"os"
	"strconv"
	"syscall"
)

// The descriptors that package qemu passes.
const console, monitor, link = 1, 5, 6

func main() {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: "stand-in.sock"})
	if err != nil {
		log.Fatal(err)
	}
	test, err := listener.AcceptUnix()
	if err != nil {
		log.Fatal(err)
	}
	defer test.Close() // its end tells the test that this process has gone
	_ = listener.Close()
	if _, _, err := test.WriteMsgUnix([]byte(strconv.Itoa(os.Getppid())), syscall.UnixRights(link, console), nil); err != nil {
		log.Print(err)
		return
	}
	qmp := os.NewFile(monitor, "monitor")
	_, _ = fmt.Fprintln(qmp, `{"event": "VSERPORT_CHANGE", "data": {"open": true}}`)
	for requests := json.NewDecoder(qmp); ; {
		var request struct {
			ID      int
			Execute string
		}
		if requests.Decode(&request) != nil {
			return
		}
		outcome := `"return": {}`
		if request.Execute == "xen-save-devices-state" {
			outcome = `"error": {"desc": "a stand-in has no RAM"}`
		}
		_, _ = fmt.Fprintf(qmp, `{"id": %d, %s}`, request.ID, outcome)
	}
}
