package hint_test

import (
	"fmt"
	"io"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/hint"
)

func TestTheOutermostHintAndDetailSurviveWrapping(t *testing.T) {
	inner := hint.WithDetail(hint.With(io.EOF, "inner"), "console")
	err := fmt.Errorf("boot: %w", hint.WithDetail(hint.With(inner, "try %d", 2), ""))
	expect.Equal(t, []string{err.Error(), hint.Of(err), hint.Detail(err)}, []string{"boot: EOF", "try 2", "console"})
	expect.Is(t, err, io.EOF)
}

func TestNothingComesOfNothing(t *testing.T) {
	expect.OK(t, hint.WithDetail(hint.With(nil, "hint"), "detail"))
	expect.Equal(t, hint.Of(nil)+hint.Of(io.EOF)+hint.Detail(io.EOF), "")
}
