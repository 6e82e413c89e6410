package errcode_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"testing"

	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/wire"
)

func TestACodeCrossesTheWire(t *testing.T) {
	service, services := wire.Service[errcode.Code, wire.None]{Name: "fail"}, wire.Mux{}
	service.Handle(services, func(_ *wire.Stream, code errcode.Code) (wire.None, error) {
		return wire.None{}, fmt.Errorf("around: %w", hint.With(code.New("cause"), "next"))
	})
	open := func(context.Context) (net.Conn, error) {
		ours, theirs := net.Pipe()
		go services.Answer(theirs)
		return ours, nil
	}
	for _, code := range append(errcode.All, "made up") {
		_, err := service.Call(t.Context(), open, code)
		if !slices.Contains(errcode.All, code) {
			code = errcode.Failed
		}
		expect.Equal(t, []string{string(errcode.Of(err)), err.Error(), hint.Of(err)}, []string{string(code), "around: cause", "next"})
	}
}

func TestTheManualListsEveryCode(t *testing.T) {
	manual := string(expect.Must(os.ReadFile("../../docs/scripting.md")))
	for _, code := range errcode.All {
		expect.Contains(t, manual, "| `"+string(code)+"` |")
	}
}
