package wire

import (
	"errors"
	"io"
)

// Modules waits until the guest wants a kernel module. The guest then sends a ModuleWish in a
// Data frame, and the host answers with SendModules.
var Modules = Service[None, None]{Name: "modules"}

// ModuleWish names a module, or an alias of some.
type ModuleWish struct {
	Name string `json:"name"`
	// Release is that of the guest's kernel, and Loaded are the modules that it has.
	Release string   `json:"release"`
	Loaded  []string `json:"loaded"`
}

// Module is a kernel module, ready to load.
type Module struct {
	Name string `json:"name"`
	// IsAsked is false for one that another needs.
	IsAsked bool   `json:"asked,omitempty"`
	Size    int    `json:"size"`
	Content []byte `json:"-"`
}

type moduleList struct {
	Modules []Module `json:"modules"`
	Problem string   `json:"problem,omitempty"`
}

// SendModules sends a list of modules and then their contents, or else why there are none.
func SendModules(s *Stream, modules []Module, problem error) error {
	if problem != nil {
		return SendJSON(s, Data, moduleList{Problem: problem.Error()})
	}
	for i := range modules {
		modules[i].Size = len(modules[i].Content)
	}
	err, contents := SendJSON(s, Data, moduleList{Modules: modules}), s.Writer()
	for _, m := range modules {
		if err == nil {
			_, err = contents.Write(m.Content)
		}
	}
	return err
}

// ReceiveModules undoes SendModules.
func ReceiveModules(s *Stream) ([]Module, error) {
	list, err := ReceiveData[moduleList](s)
	if list.Problem != "" {
		return nil, errors.New(list.Problem)
	}
	contents := s.Reader()
	for i := 0; i < len(list.Modules) && err == nil; i++ {
		list.Modules[i].Content = make([]byte, list.Modules[i].Size)
		_, err = io.ReadFull(contents, list.Modules[i].Content)
	}
	return list.Modules, err
}
