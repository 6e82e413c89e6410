package hostile

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"syscall"

	"github.com/klauspost/compress/s2"

	"github.com/sandbox/sandbox/internal/browser/devtools"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/git"
	"github.com/sandbox/sandbox/internal/wire"
	"github.com/sandbox/sandbox/internal/wire/toolcall"
)

// escape would set a terminal's title. It is in JSON's spelling.
const escape = `\u001b]0;owned\u0007`

type attacks map[string]func(*call)

// everywhere are made on every service.
var everywhere = attacks{
	"oversized frame": func(c *call) {
		c.write(header(wire.Data, math.MaxUint32))
		c.flood(make([]byte, wire.MaxPayload))
	},
	"cut frame": func(c *call) {
		c.write(append(header(kindReply, 100), '{'))
		_ = c.Close()
	},
	"unknown kind": func(c *call) { c.send(200, nil) },
	"noise":        func(c *call) { c.whole(expect.Noise(1, wire.MaxPayload), "{}") },
	"deep reply":   func(c *call) { c.reply(strings.Repeat("[", wire.MaxPayload)) },
	"endless data": func(c *call) { c.flood(frame(wire.Data, make([]byte, wire.MaxPayload))) },
	"escapes": func(c *call) {
		c.send(kindFailure, []byte(strings.ReplaceAll(`{"message": "E", "detail": "E", "hint": "E"}`, "E", escape)))
	},
}

// whole is a call that is well formed, whatever it holds.
func (c *call) whole(data []byte, reply string) {
	for part := range slices.Chunk(data, wire.MaxPayload) {
		c.send(wire.Data, part)
	}
	c.send(wire.End, nil)
	c.reply(reply)
}

func sends(data []byte, reply string) func(*call) { return func(c *call) { c.whole(data, reply) } }

// outside is a world's files that no guest is given, as seen from one that it is.
const outside = "../outside"

func archive(entries ...tar.Header) func(*call) {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for _, h := range slices.Insert(entries, 0, tar.Header{Name: ".", Typeflag: tar.TypeDir}) {
		h.Mode |= 0o755
		_ = w.WriteHeader(&h)
	}
	_ = w.Close()
	return sends(data.Bytes(), "{}")
}

func symlink(name, target string) tar.Header {
	return tar.Header{Name: name, Linkname: target, Typeflag: tar.TypeSymlink}
}

var archives = attacks{
	"climbing path":   archive(tar.Header{Name: outside + "/canary"}),
	"through a link":  archive(symlink("link", outside), tar.Header{Name: "link/canary"}),
	"over a link":     archive(symlink("link", outside+"/canary"), tar.Header{Name: "link"}),
	"mode via a link": archive(symlink("link", outside), tar.Header{Name: "link", Typeflag: tar.TypeDir, Mode: 0o777}),
	"hard link":       archive(tar.Header{Name: "link", Linkname: outside + "/canary", Typeflag: tar.TypeLink}),
	"hook":            archive(tar.Header{Name: ".git", Typeflag: tar.TypeDir}, tar.Header{Name: ".git/config"}),
	"device":          archive(tar.Header{Name: "null\x1b]0;owned\a", Typeflag: tar.TypeChar, Devmajor: 1, Devminor: 3}),
	"deep path":       archive(tar.Header{Name: strings.Repeat("a/", 20_000) + "a"}),
	"petabyte": func(c *call) {
		var data bytes.Buffer
		_ = tar.NewWriter(&data).WriteHeader(&tar.Header{Name: ".", Typeflag: tar.TypeDir, Mode: 0o755})
		_ = tar.NewWriter(&data).WriteHeader(&tar.Header{Name: "huge", Size: 1 << 50})
		c.send(wire.Data, data.Bytes())
		everywhere["endless data"](c)
	},
}

// record is how package workspace describes a file.
func record(path string, mode uint32, content string) []byte {
	le, id := binary.LittleEndian, git.BlobID([]byte(content))
	data := le.AppendUint32(le.AppendUint16(nil, uint16(len(path))), mode)
	data = le.AppendUint64(le.AppendUint64(data, uint64(len(content))), 0)
	return slices.Concat(data, id[:], []byte(path))
}

func list(records ...[]byte) []byte {
	return append(binary.LittleEndian.AppendUint32(nil, uint32(len(records))), slices.Concat(records...)...)
}

const regular = 0o100644

func surveys(paths ...string) func(*call) {
	var records [][]byte
	for _, path := range paths {
		records = append(records, record(path, regular, "owned"))
	}
	return func(c *call) {
		c.send(wire.Data, list(records...))
		c.reply("{}")
	}
}

var lists = attacks{
	"four billion files": sends(binary.LittleEndian.AppendUint32(nil, math.MaxUint32), "{}"),
	"endless list": func(c *call) {
		c.send(wire.Data, binary.LittleEndian.AppendUint32(nil, 100_000))
		c.flood(frame(wire.Data, bytes.Repeat(record(strings.Repeat("a", 4096), regular, ""), 50)))
	},
}

func surveysACommit(c *call) {
	c.send(wire.Data, list())
	c.reply(`{"tips": [{"branch": "../../../hooks/` + escape + `", "commit": "` + strings.Repeat("1", 40) + `"}]}`)
}

// plants reports a new file, and sends it if the host asks.
func plants(g *guest, path string) func(*call) {
	return func(c *call) {
		g.arm(wire.Fetch.Name, func(c *call) {
			c.send(wire.Data, slices.Concat(record(path, regular, "owned"), make([]byte, 10), []byte("owned\x01"))) // with its time and permissions
			c.reply("{}")
		})
		surveys(path)(c)
	}
}

func fileRequest(op wire.FileOp, path, data string) []byte {
	args := wire.FileArgs{Op: op, Mode: syscall.S_IFLNK | 0o777, Size: math.MaxInt64}
	switch op {
	case wire.OpOpen, wire.OpCreate:
		args.Flags, args.Mode = syscall.O_RDWR|syscall.O_TRUNC, regular
	case wire.OpSetAttr:
		args.Flags, args.Size = wire.SetMode|wire.SetSize|wire.SetTimes, 0
	}
	return append(expect.Must(binary.Append(nil, binary.LittleEndian, args)), path+"\x00"+data...)
}

var folders = attacks{
	"every operation outside": func(c *call) {
		c.send(wire.Data, fileRequest(wire.OpMounted, ".", ""))
		<-c.frames
		for _, path := range []string{outside + "/canary", outside + "/new", "exit/canary", "exit/new", ".git", "mine"} {
			for op := range wire.OpCheck + 2 {
				c.send(wire.Data, fileRequest(op, path, outside+"/canary"))
				<-c.frames
			}
		}
	},
}

var screens = attacks{
	"four gigabytes": sends(binary.AppendUvarint(nil, math.MaxUint32), `{"x": 32768, "y": 32767}`),
	"overflow":       sends(s2.Encode(nil, make([]byte, 16)), `{"x": 4611686018427387905, "y": 4}`),
	"negative":       sends(s2.Encode(nil, make([]byte, 16)), `{"x": -2, "y": -2}`),
}

func toolCall(data []byte) func(*call) {
	return func(c *call) {
		c.send(wire.Data, nil)
		for part := range slices.Chunk(data, wire.MaxPayload) {
			c.send(wire.Data, part)
		}
		<-c.frames
	}
}

var toolCalls = attacks{
	"four gigabytes":  toolCall(header(wire.Kind(toolcall.Words), math.MaxUint32)),
	"a million words": toolCall(toolcall.Append(nil, toolcall.Words, make([]byte, toolcall.MaxRequest))),
	"paths":           toolCall(toolcall.Append(nil, toolcall.Words, []byte("\x1b]0;owned\a\x00"+outside+"/canary\x00"))),
}

var acquires = toolCall(toolcall.Append(nil, toolcall.Words, []byte("browser\x00acquire\x00")))

// events sends a browser's event without end. In params, N stands for a count and L for a long text.
func events[Params any](event devtools.Event[Params], params string) func(*call) {
	params = strings.ReplaceAll(params, "L", escape+strings.Repeat("x", wire.MaxPayload/4))
	return func(c *call) {
		for i, sent := 0, 0; int64(sent) < c.memoryCap; i++ {
			message := fmt.Appendf(nil, `{"method": %q, "params": %s}`+"\x00", event, strings.ReplaceAll(params, "N", fmt.Sprint(i)))
			if sent += len(message); !c.write(frame(wire.Data, message)) {
				return
			}
		}
	}
}

var browsers = attacks{
	"endless message": func(c *call) { c.flood(frame(wire.Data, bytes.Repeat([]byte("["), wire.MaxPayload))) },
	"largest messages": func(c *call) {
		part := frame(wire.Data, bytes.Repeat([]byte("x"), wire.MaxPayload))
		for range c.memoryCap / devtools.MaxMessage {
			c.send(wire.Data, []byte(`{"id": 99, "result": "`))
			for range devtools.MaxMessage/wire.MaxPayload - 1 {
				if !c.write(part) {
					return
				}
			}
			c.send(wire.Data, []byte("\"}\x00"))
		}
	},
	"endless tabs":     events(devtools.AttachedToTarget, `{"sessionId": "N", "targetInfo": {"targetId": "N", "type": "page", "url": "L"}}`),
	"endless dialogs":  events(devtools.DialogOpening, `{"type": "alert", "message": "N L"}`),
	"endless requests": events(devtools.RequestPaused, `{"requestId": "N", "request": {"url": "https://N.test/L"}}`),
}
