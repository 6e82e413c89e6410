package redact

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"html"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
)

func TestASecretIsFoundInTheFormsThatPagesGiveIt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	alphabet := []rune(`abcXYZ019 -+%&<>"'\/.*[(é🙂`)
	for range 200 {
		var middle []rune
		for range 8 + random.IntN(20) {
			middle = append(middle, alphabet[random.IntN(len(alphabet))])
		}
		secret := "k" + string(middle) + "q"
		var s PageSet
		s.Add(secret)
		quoted := string(expect.Must(json.Marshal(secret)))
		for _, form := range []string{
			secret, strings.ToUpper(secret), url.QueryEscape(secret), url.PathEscape(url.PathEscape(secret)), html.EscapeString(secret),
			quoted[1 : len(quoted)-1], strings.Join(strings.Split(secret, ""), "\n"), strings.Join(strings.Fields(secret), " "),
			hex.EncodeToString([]byte(secret)),
		} {
			if got := s.Text("(" + form + ")"); got != "("+Mark+")" {
				t.Fatalf("%q as %q gives %q", secret, form, got)
			}
		}
		for _, user := range []string{"a:", "ab:", "abc:"} {
			if got := s.Text(base64.StdEncoding.EncodeToString([]byte(user + secret))); len(got) > len(Mark)+6+4 {
				t.Fatalf("%q in base64 gives %q", secret, got)
			}
		}
		// A guess that is nearly right must look like any other.
		for _, guess := range []string{secret[1:], secret[:len(secret)-1]} {
			expect.Equal(t, s.Text(guess), guess)
		}
	}
}

func TestEveryPieceOfAValueChanges(t *testing.T) {
	var s PageSet
	s.Add("4111111111111111")
	expect.Equal(t, s.Pieces([]string{"Card 4111", " 1111-", "1111 1111.", "Next"}), []string{"Card " + Mark, "", ".", "Next"})
	expect.Equal(t, s.With([]string{"a%2Fb", ""}).Text("a/b a%2Fb a%252Fb"), Mark+" "+Mark+" "+Mark)
	expect.Equal(t, s.Text("a/b"), "a/b")
}

func TestASetThatIsStoppedHidesEverything(t *testing.T) {
	var s PageSet
	s.Add("hunter2")
	done := make(chan struct{})
	s = s.Until(done).With([]string{"cookie"})
	expect.Equal(t, s.Text("a hunter2, a cookie"), "a "+Mark+", a "+Mark)
	close(done)
	expect.Equal(t, s.Text("a hunter2, a cookie"), Mark)
}
