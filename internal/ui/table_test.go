package ui_test

import (
	"io"
	"testing"

	"github.com/creack/pty"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/ui"
)

func TestATableFoldsItsLastColumnToFitATerminal(t *testing.T) {
	master, slave, err := pty.Open()
	expect.OK(t, err)
	defer master.Close()
	expect.OK(t, pty.Setsize(master, &pty.Winsize{Rows: 24, Cols: 24}))
	ui.New(slave, slave, slave).Table(nil, [][]ui.Cell{ui.Row("kvm", "is missing, so QEMU emulates"), ui.Row("ok", "in /a-path/that-stays/in-one-piece")})
	expect.OK(t, slave.Close())
	screen, _ := io.ReadAll(master) // it ends with EIO
	expect.Equal(t, string(screen), "kvm  is missing, so QEMU\r\n     emulates\r\nok   in\r\n     /a-path/that-stays/in-one-piece\r\n")
}
