package mcp

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/sandbox/sandbox/internal/files"
	"github.com/sandbox/sandbox/internal/hint"
	"github.com/sandbox/sandbox/internal/ui"
	"github.com/sandbox/sandbox/internal/wire"
)

func (s *server) offerFiles() {
	offer(s, tool{name: "read_file", title: "Read a file", effect: reads, about: `Read a file in the sandbox. Text comes with line numbers, which are not part of it, up to 2,000 lines or 30,000 bytes at a time; the last line says where to go on. A PNG, JPEG, GIF or WebP comes as an image, and a directory as its list of names.`}, s.readFile)
	offer(s, tool{name: "write_file", title: "Write a file", effect: replaces, choices: map[string][]string{"encoding": {"utf-8", "base64"}}, about: `Create a file in the sandbox, or replace all that it holds, with up to 8 MiB. Missing directories are made, and an existing file keeps its mode. To change a part of a file, use edit_file.`}, s.writeFile)
	offer(s, tool{name: "edit_file", title: "Edit a file", effect: destroys, about: `Replace exact text in a file in the sandbox. old_text must occur exactly once, spaces and tabs included, unless replace_all is set. Write line breaks as \n: the file keeps its own line endings, encoding and mode.`}, s.editFile)
}

// withFile is for a call about one of the guest's files.
func (s *server) withFile(ctx context.Context, path string, do func(context.Context, wire.Opener) (reply, error)) (reply, error) {
	if path == "" || strings.Contains(path, "\x00") {
		return reply{}, errors.New("a path cannot be empty, or hold a NUL")
	}
	open, err := s.enter(ctx)
	if err != nil {
		return reply{}, err
	}
	return ask(ctx, open, do)
}

type readInput struct {
	Path   string `json:"path" jsonschema:"Absolute, or relative to /workspace."`
	Offset int    `json:"offset,omitempty" jsonschema:"The first line to show, counted from 1."`
	Limit  int    `json:"limit,omitempty" jsonschema:"The most lines to show. Default: 2000."`
}

func (s *server) readFile(ctx context.Context, in readInput) (reply, error) {
	if in.Offset < 0 || in.Limit < 0 {
		return reply{}, hint.With(errors.New("offset and limit cannot be negative"), "for the end of a file, run tail")
	}
	return s.withFile(ctx, in.Path, func(ctx context.Context, open wire.Opener) (reply, error) {
		f, err := files.Read(ctx, open, in.Path, in.Offset)
		if err != nil {
			return reply{}, err
		}
		return view(f, max(in.Offset, 1), in.Limit)
	})
}

type writeInput struct {
	Path     string `json:"path" jsonschema:"Absolute, or relative to /workspace."`
	Content  string `json:"content" jsonschema:"All that the file is to hold."`
	Encoding string `json:"encoding,omitempty" jsonschema:"How content is given: base64 for a binary file. Default: utf-8."`
}

func (s *server) writeFile(ctx context.Context, in writeInput) (_ reply, err error) {
	data := []byte(in.Content)
	if in.Encoding == "base64" {
		if data, err = base64.StdEncoding.DecodeString(in.Content); err != nil {
			return reply{}, fmt.Errorf("content: %w", err)
		}
	}
	return s.withFile(ctx, in.Path, func(ctx context.Context, open wire.Opener) (reply, error) {
		s.editing.Lock()
		defer s.editing.Unlock()
		isNew, err := files.Write(ctx, open, in.Path, data)
		if err != nil {
			return reply{}, err
		}
		return say("%s %s (%s).", wrote(isNew), oneLine(in.Path), ui.Count(len(data), "byte")), nil
	})
}

func wrote(isNew bool) string {
	if isNew {
		return "Created"
	}
	return "Replaced"
}

type editInput struct {
	Path       string `json:"path" jsonschema:"Absolute, or relative to /workspace."`
	OldText    string `json:"old_text" jsonschema:"The text to replace, without line numbers, and with enough around it to be unique."`
	NewText    string `json:"new_text" jsonschema:"What takes its place."`
	ReplaceAll bool   `json:"replace_all,omitempty" jsonschema:"Replace every occurrence."`
}

func (s *server) editFile(ctx context.Context, in editInput) (reply, error) {
	return s.withFile(ctx, in.Path, func(ctx context.Context, open wire.Opener) (reply, error) {
		s.editing.Lock()
		defer s.editing.Unlock()
		f, err := files.Read(ctx, open, in.Path, 1)
		switch {
		case err != nil:
			return reply{}, err
		case f.IsDir:
			return reply{}, fmt.Errorf("%s is a directory", in.Path)
		case f.IsPart:
			return reply{}, hint.With(fmt.Errorf("%s is over the limit of %d MiB", in.Path, wire.MaxFile>>20), "change it with a command, such as sed")
		}
		data, done, err := in.apply(f.Data)
		if err == nil {
			err = files.Replace(ctx, open, in.Path, f.Data, data)
		}
		if err != nil {
			return reply{}, err
		}
		return reply{text: done}, nil
	})
}
