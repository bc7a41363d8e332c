package io.authroute.client.restrictions;

import io.authroute.v1.Restrictions;
import java.io.IOException;
import java.lang.System.Logger.Level;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.FileTime;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;

/**
 * Keeps the restrictions last heard, for a gateway that restarts while its sidecar is down.
 *
 * <p>A sidecar writes them beside its socket, where they outlast the gateway's container. The
 * client also keeps a copy of its own, which serves for TCP and outlasts a reboot. The newer is
 * used.
 */
public final class SavedRestrictions {
  private static final String SUFFIX = ".restrictions";
  private static final System.Logger LOG = System.getLogger("io.authroute.client");

  private final Path own;
  private final List<Path> files = new ArrayList<>();

  public SavedRestrictions(String target, Path directory) {
    String name = target;
    if (target.startsWith("unix:")) {
      name = Path.of(target.replaceFirst("^unix:(//)?", "")).toAbsolutePath().toString();
      files.add(Path.of(name + SUFFIX));
    }
    own = directory.resolve(UUID.nameUUIDFromBytes(name.getBytes(StandardCharsets.UTF_8)) + SUFFIX);
    files.add(own);
  }

  public static Path usualDirectory() {
    String given = System.getenv("AUTHROUTE_CLIENT_DIR");
    return given == null || given.isEmpty()
        ? Path.of(System.getProperty("user.home"), ".local", "state", "authroute")
        : Path.of(given);
  }

  public Restrictions load() {
    Restrictions newest = Restrictions.getDefaultInstance();
    FileTime newestTime = null;
    for (Path file : files) {
      try {
        FileTime time = Files.getLastModifiedTime(file);
        Restrictions found = Restrictions.parseFrom(Files.readAllBytes(file));
        boolean isWhole = !found.getVersion().isEmpty();
        if (isWhole && (newestTime == null || time.compareTo(newestTime) > 0)) {
          newest = found;
          newestTime = time;
        }
      } catch (NoSuchFileException absent) {
        continue;
      } catch (IOException error) {
        LOG.log(Level.WARNING, "Cannot read the restrictions in {0}: {1}", file, error);
      }
    }
    return newest;
  }

  public void save(Restrictions restrictions) {
    if (restrictions.getRestrictionsCount() == 0 && !Files.exists(own)) {
      return;
    }
    try {
      Path draft = Files.createTempFile(Files.createDirectories(own.getParent()), null, null);
      Files.write(draft, restrictions.toByteArray(), StandardOpenOption.SYNC);
      Files.move(draft, own, StandardCopyOption.ATOMIC_MOVE);
    } catch (IOException error) {
      LOG.log(Level.WARNING, "Cannot save the restrictions; give the client a directory: " + error);
    }
  }
}
