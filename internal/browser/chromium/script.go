package chromium

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/sandbox/sandbox/internal/browser/devtools"
)

// script is a JavaScript function. It runs in an isolated world, where the page's scripts can
// neither see it nor change what the DOM's methods do. Its argument is passed as a value, and
// never becomes part of its source.
type script[Argument, Result any] string

var errScript = errors.New("the page did not let that be done")

func isolatedWorld(ctx context.Context, s devtools.Session, frame devtools.ID) (devtools.Context, error) {
	return devtools.CreateIsolatedWorld.Call(ctx, s, devtools.World{FrameRef: devtools.FrameRef{ID: frame}, Name: "sandbox"})
}

func (f script[Argument, Result]) inFrame(ctx context.Context, s devtools.Session, frame devtools.ID, arg Argument) (result Result, err error) {
	where, err := isolatedWorld(ctx, s, frame)
	if err != nil {
		return result, err
	}
	return f.call(ctx, s, devtools.FunctionCall{Context: where.ID}, arg)
}

func (f script[Argument, Result]) on(ctx context.Context, h handle, arg Argument) (Result, error) {
	return f.call(ctx, h.target.Session, devtools.FunctionCall{Object: h.object}, arg)
}

func (f script[Argument, Result]) call(ctx context.Context, s devtools.Session, call devtools.FunctionCall, arg Argument) (result Result, err error) {
	value, err := json.Marshal(arg)
	if err != nil {
		return result, err
	}
	call.Function, call.Arguments, call.ReturnByValue = string(f), []devtools.Argument{{Value: value}}, true
	reply, err := devtools.CallFunction.Call(ctx, s, call)
	if err == nil && (reply.ExceptionDetails != nil || devtools.Decode(reply.Result.Value, &result) != nil) {
		err = errScript
	}
	return result, err
}
