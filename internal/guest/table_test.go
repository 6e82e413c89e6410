package guest

import (
	"math/rand/v2"
	"testing"

	"github.com/sandbox/sandbox/internal/errcode"
	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/wire"
)

func TestOutputKeepsItsEnd(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		o, all := output{limit: 1 + random.IntN(50)}, []byte{}
		for range 30 {
			chunk := make([]byte, random.IntN(1+random.IntN(120)))
			for i := range chunk {
				chunk[i] = byte(random.Uint32())
			}
			all = append(all, chunk...)
			expect.Must(o.Write(chunk))
			from := random.IntN(len(all) + 1)
			data, end, _ := o.since(int64(from))
			expect.Equal(t, data, all[max(from, len(all)-o.limit):])
			expect.Equal(t, end, int64(len(all)))
		}
	}
}

func TestQuickCommandsDoNotPushOutADetachedOne(t *testing.T) {
	var table processTable
	running, detached := table.add(&process{}), table.add(&process{command: wire.Command{Detach: true}})
	table.finish(detached, wire.Exit{Status: 7})
	for range 10 * keptEnded {
		table.finish(table.add(&process{}), wire.Exit{})
	}
	all := expect.Must(table.list(nil, wire.None{}))
	expect.Equal(t, len(all), 2+keptEnded)
	expect.Equal(t, all[0], running.Process)
	expect.Equal(t, *all[1].ExitStatus, 7)
	_, err := table.find(detached.ID + 1)
	expect.Equal(t, errcode.Of(err), errcode.NotFound)
}
