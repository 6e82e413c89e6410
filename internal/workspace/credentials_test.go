package workspace

import (
	"fmt"
	"maps"
	"path"
	"strings"
	"testing"

	"github.com/sandbox/sandbox/internal/expect"
	"github.com/sandbox/sandbox/internal/workspace/filetree"
)

func TestCredentialsStayOut(t *testing.T) {
	p := newRepoPair(t, "touch a")
	// The tokens are made up, and put together so that no scanner takes this file for a leak.
	token := func(prefix string, length int) string { return prefix + strings.Repeat("A2b3C4", 20)[:length] }
	secret := map[string]string{
		"notes.md": "use " + token("ghp_", 36), "main.py": `client("` + token("sk-ant-", 60) + `")`, "dump.log": "AKIA" + strings.Repeat("Q2", 8),
		"db.yml": "password: hunter42", "app.ini": "Password = correcthorse", "run.sh": "export API_TOKEN=" + token("", 12), "conf.js": `{apiKey: "` + token("", 32) + `"}`,
		"url.go": `"postgres://app:` + token("", 9) + `@db/app"`, "calls.http": "Authorization: Bearer " + token("", 40), ".yarnrc.yml": "npmAuthToken: " + token("", 9),
	}
	maps.Copy(secret, map[string]string{
		"wp-config.php": "define('DB_PASSWORD', '" + token("", 16) + "');", "push.sh": "curl -u admin:" + token("", 12) + " $URL", "vars.sh": "DB_PWD=" + token("", 12),
		"db.yaml": "kind: Secret\nmetadata:\n  name: db\ndata:\n  url: " + token("", 20), "local.toml": `password = "correct-horse-battery"`,
	})
	p.host.sh(`printf 'API_TOKEN=` + token("", 32) + `' | iconv -t UTF-16 >win.txt; ` + key + ` | base64 -w0 >key.b64; printf '0.\2\1\0000%042d' 0 >signing.der`)
	for name := range strings.FieldsSeq(`secrets/db.txt .vault-password.txt token.txt storageState.json env.local .npmrc .pypirc .netrc .git-credentials .pgpass .aws/credentials .kube/config .docker/config.json terraform.tfvars
		terraform.tfstate.backup prod.env .dev.vars #.env# CERT.PFX .ENV.Local sub/.SSH/config x.auto.tfvars.json .npmrc~ .netrc.bak secrets.yaml .id_rsa.swp`) {
		secret[name] = "x"
	}
	plain := map[string]string{
		"auth.py": "password = getpass()\ntoken = request.token\nSECRET = os.environ['SECRET']", "secrets.go": `const prefix = "ghp_"`,
		"compose.yml": "password: ${DB_PASSWORD}\nurl: postgres://app:postgres@db:5432/app\nmax_token: 100000", "credentials.md": "AKIA" + "IOSFODNN7EXAMPLE",
		"de.json": `{"password": "Passwort", "token": "Zugangsschlüssel"}`, "login_test.go": `token: "inactive-user-2-token"`,
		"package-lock.json": `{"js-tokens": "^4.0.0", "token": "1.10.20"}`, "environment.ts": `const api_key = "your-api-key-goes-here-1"`, ".docker/Dockerfile": "x",
	}
	for _, files := range []map[string]string{secret, plain} {
		for name, text := range files {
			p.host.sh(fmt.Sprintf("mkdir -p './%s'; cat >'./%s' <<'END'\n%s\nEND", path.Dir(name), name, text))
		}
	}
	p.sync()
	p.guest.holds(".docker/Dockerfile a auth.py compose.yml credentials.md de.json environment.ts login_test.go package-lock.json secrets.go")

	p.Include = []string{".npmrc"}
	p.host.sh("git add db.yml")
	p.sync()
	p.guest.sh("test -f .npmrc; test -f db.yml")
}

func TestATrackedFileThatGitOverlooksIsJudged(t *testing.T) {
	for _, flag := range []string{"--skip-worktree", "--assume-unchanged"} {
		p := newRepoPair(t, "echo 'token: CHANGEME' | tee conf.yml >other.yml")
		p.host.sh("git update-index " + flag + " conf.yml other.yml; echo 'token: SECRET-0a1b2c' >conf.yml")
		p.sync()
		p.guest.wants("ls; git status --short; "+leaks, "other.yml")
	}
}

func TestAnObjectThatNoRefReachesStaysOut(t *testing.T) {
	for _, pack := range []string{"true", "git repack -qadk"} {
		p := newPair(t)
		leave := func(n int) string {
			return fmt.Sprintf(`; echo SECRET %[1]d >.env; git stash -uq; git stash pop -q; echo SECRET %[1]d >oops; git add oops; git commit -qm %[1]d
				git rm -q oops; git commit -q --amend --allow-empty -m %[1]d; echo SECRET stashed >a; git stash -q; `, n) + pack
		}
		p.host.sh("git init -q; echo 1 >a; git add a; git commit -qm first" + leave(1) + "; echo staged >b; git add b; rm b")
		p.sync()
		p.guest.wants("git show :b; git fsck --no-dangling; "+leaks, "staged")
		p.host.sh("git reset -q" + leave(2))
		p.follows("")
		p.guest.wants("git log --format=%s; git fsck --no-dangling; "+leaks, "2|1|first")
	}
}

func TestAFileOnceKeptOutStaysOut(t *testing.T) {
	p := newRepoPair(t, "touch a; git add a; git commit -qm zero; printf 'local/\n*.db\n' >.gitignore")
	p.host.sh("mkdir local; echo SECRET | tee local/a local/b >x.db")
	p.guest.sh("echo >.gitignore")
	p.applies("modified .gitignore", ".gitignore")
	p.sync()
	p.host.sh("git checkout -qf HEAD~; touch new.db")
	if got := fmt.Sprint(p.sync().Hidden); got != "[{local/ was ignored} {x.db was ignored}]" {
		t.Errorf("hid %s", got)
	}
	p.guest.holds("a new.db")

	// It is the project that remembers, so another sandbox does no worse.
	p.State, p.guest.dir = p.State+"-other", p.guest.sh("mkdir ../other; cd ../other; pwd")
	p.Include = []string{"x.db"}
	p.host.sh("git add local/a")
	for range 2 {
		p.sync()
		p.guest.holds("a local/a new.db x.db")
	}
}

func TestAnArchiveWithACredentialStaysOut(t *testing.T) {
	p := newRepoPair(t, "touch a")
	p.host.sh("mkdir ../keys; echo x >../keys/.env; tar czf backup.tgz -C .. keys; tar cf backup.tar -C .. keys; tar czf plain.tgz a; touch -d yesterday *")
	hides := func(want string) {
		t.Helper()
		expect.Equal(t, fmt.Sprint(p.sync().Hidden), want)
	}
	hides("[{backup.tar credentials} {backup.tgz credentials}]")
	p.guest.holds("a plain.tgz")

	// The verdict is cached by the file's stamp, so the next check does not read the archive.
	cache := p.stateFile(credentialsName)
	known := expect.Must(filetree.LoadLists(cache, &filetree.Header{}, credentialsVersion))[0]
	expect.Equal(t, filetree.Paths(known), []string{"backup.tar", "backup.tgz"})
	p.host.sh("cp plain.tgz unread.tgz; touch -d yesterday unread.tgz")
	check(t, filetree.SaveLists(cache, &filetree.Header{Version: credentialsVersion}, append(known, filetree.File{Path: "unread.tgz", Stamp: p.look("unread.tgz").Stamp})))
	hides("[{backup.tar credentials} {backup.tgz credentials} {unread.tgz credentials}]")

	p.Include = []string{"backup.tar"}
	p.host.sh("rm unread.tgz; cp plain.tgz backup.tgz; cp backup.tar plain.tgz")
	hides("[{plain.tgz credentials}]")
	p.guest.holds("a backup.tar backup.tgz")
}
