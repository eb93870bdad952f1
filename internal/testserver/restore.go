package testserver

import (
	"os"
	"path/filepath"
	"testing"
)

// Backup copies a private server's files while it is down, as a snapshot of its
// disk would. Each call of restore takes the server back to them; as a standby,
// it then waits for pg_promote.
func (d *PostgresDatabase) Backup(t testing.TB) (restore func(asStandby bool)) {
	t.Helper()
	data, backup := filepath.Join(d.private.dir, "data"), filepath.Join(t.TempDir(), "data")
	d.whileDown(t, func() { require(t, os.CopyFS(backup, os.DirFS(data))) })
	return func(asStandby bool) {
		d.whileDown(t, func() {
			require(t, os.RemoveAll(data))
			require(t, os.CopyFS(data, os.DirFS(backup)))
			require(t, os.Chmod(data, 0o700))
			if asStandby {
				require(t, os.WriteFile(filepath.Join(data, "standby.signal"), nil, 0o600))
			}
		})
	}
}

func (d *PostgresDatabase) whileDown(t testing.TB, do func()) {
	t.Helper()
	d.DB.SetMaxIdleConns(0)
	defer d.DB.SetMaxIdleConns(2)
	require(t, d.private.process.Signal(d.private.shutDown))
	<-d.private.exited
	do()
	require(t, d.private.start())
}
