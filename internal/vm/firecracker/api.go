package firecracker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/firecracker-microvm/firecracker-go-sdk/client"
	"github.com/firecracker-microvm/firecracker-go-sdk/client/models"
	"github.com/firecracker-microvm/firecracker-go-sdk/client/operations"
	openapi "github.com/go-openapi/runtime/client"

	"github.com/sandbox/sandbox/internal/unixsock"
)

const apiSocket = "api.sock"

// api is the SDK's generated client, and plain HTTP for what it predates.
type api struct {
	operations.ClientIface
	http *http.Client
}

func newAPI(socket string) *api {
	// Firecracker gives no sign when its socket is ready, within a few milliseconds.
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(200 * time.Microsecond) {
			conn, err := unixsock.Dial(ctx, socket)
			if err == nil || ctx.Err() != nil || time.Now().After(deadline) {
				return conn, err
			}
		}
	}
	httpClient := &http.Client{Transport: &http.Transport{DialContext: dial}}
	transport := openapi.NewWithClient(client.DefaultHost, client.DefaultBasePath, []string{"http"}, httpClient)
	return &api{client.New(transport, nil).Operations, httpClient}
}

// fault is Firecracker's reason for refusing a request.
type fault string

func (f fault) Error() string { return string(f) }

func put[T any](ctx context.Context, a *api, path string, body T) error {
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, "http://"+client.DefaultHost+path, bytes.NewReader(data))
	if err != nil {
		return err
	}
	response, err := a.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNoContent {
		return nil
	}
	refusal := models.Error{FaultMessage: response.Status}
	_ = json.NewDecoder(response.Body).Decode(&refusal)
	return fault(refusal.FaultMessage)
}

// explain words the outcome of a request, which may be nil.
func explain(ctx context.Context, doing string, err error) error {
	type refusal interface {
		error
		GetPayload() *models.Error
	}
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if r, ok := errors.AsType[refusal](err); ok && r.GetPayload() != nil {
		err = fault(r.GetPayload().FaultMessage)
	}
	return fmt.Errorf("firecracker: %s: %w", doing, err)
}
