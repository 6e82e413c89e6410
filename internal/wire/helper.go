package wire

import (
	"io"
	"log"
	"net"
	"os"
)

// AnswerStdin is the main function of a process that a guest's init starts for
// one call, with the connection as its standard input.
func (m Mux) AnswerStdin() int {
	conn, err := net.FileConn(os.Stdin)
	if err != nil {
		log.Print("this is for a sandbox's init to start: ", err)
		return 1
	}
	m.AnswerLast(conn)
	return 0
}

// AnswerLast is Answer that waits for the caller to hang up. To close conn on
// one that is still sending could cost it the answer.
func (m Mux) AnswerLast(conn net.Conn) {
	m.Answer(conn)
	_, _ = io.Copy(io.Discard, conn)
}
