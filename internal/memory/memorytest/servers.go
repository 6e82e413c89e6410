package memorytest

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

// Bucket exists on every test server.
const Bucket = "bucket"

// Remote is an empty place to push to.
type Remote struct {
	URL      string
	Endpoint string // "" for a directory
}

// Directory returns a remote that is a directory.
func Directory(t testing.TB) Remote { return Remote{URL: filepath.Join(t.TempDir(), "remote")} }

func newPrefix(endpoint string) Remote {
	return Remote{"s3://" + Bucket + "/agents/" + rand.Text(), endpoint}
}

// Interceptor receives each request to a fake S3 server, and may pass it on.
type Interceptor func(w http.ResponseWriter, r *http.Request, s3 http.Handler)

// FakeS3 returns a remote on a server in this process. intercept may be nil.
func FakeS3(t testing.TB, intercept Interceptor) Remote {
	backend := s3mem.New()
	Check(t, backend.CreateBucket(Bucket))
	fake := gofakes3.New(backend).Server()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if intercept == nil {
			fake.ServeHTTP(w, r)
		} else {
			intercept(w, r, fake)
		}
	}))
	t.Cleanup(server.Close)
	return newPrefix(server.URL)
}

// MinIO returns a remote on a real MinIO, which the tests of a package share.
func MinIO(t testing.TB) Remote {
	Need(t, "minio")
	endpoint, err := startMinIO()
	Check(t, err)
	return newPrefix(endpoint)
}

// EachRemote runs test against each kind of remote.
func EachRemote(t *testing.T, test func(*testing.T, Remote)) {
	t.Parallel()
	for name, open := range map[string]func(testing.TB) Remote{
		"directory": Directory, "fake-s3": func(t testing.TB) Remote { return FakeS3(t, nil) }, "minio": MinIO,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, open(t))
		})
	}
}

var stopMinIO = func() {}

var startMinIO = sync.OnceValues(func() (endpoint string, err error) {
	endpoint, stopMinIO, err = launchMinIO(filepath.Join(os.Getenv("HOME"), "minio"))
	return endpoint, err
})

// OwnMinIO is MinIO for a test outside Run, which must pass on Keys itself.
func OwnMinIO(t testing.TB) Remote {
	endpoint, stop, err := launchMinIO(t.TempDir())
	t.Cleanup(stop)
	Check(t, err)
	return newPrefix(endpoint)
}

// Keys returns the variables that let a client into the test servers.
func Keys() map[string]string {
	return map[string]string{
		"AWS_ACCESS_KEY_ID": accessKey, "AWS_SECRET_ACCESS_KEY": secretKey, "AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true",
	}
}

func launchMinIO(dir string) (endpoint string, stop func(), err error) {
	stop = func() {}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", stop, err
	}
	address := free.Addr().String()
	_ = free.Close()
	cmd := exec.Command("minio", "server", "--quiet", "--address", address, dir)
	cmd.Env = []string{"HOME=" + dir, "MINIO_ROOT_USER=" + accessKey, "MINIO_ROOT_PASSWORD=" + secretKey,
		"MINIO_REGION=us-east-1", "MINIO_UPDATE=off", "MINIO_BROWSER=off"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		return "", stop, err
	}
	stop = func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
	client := s3.New(s3.Options{BaseEndpoint: new("http://" + address), Region: "us-east-1", UsePathStyle: true, RetryMaxAttempts: 1,
		Credentials: credentials.NewStaticCredentialsProvider(accessKey, secretKey, "")})
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if _, err = client.CreateBucket(context.Background(), &s3.CreateBucketInput{Bucket: new(Bucket)}); err == nil {
			return "http://" + address, stop, nil
		}
	}
	return "", stop, fmt.Errorf("MinIO did not start: %w", err)
}
