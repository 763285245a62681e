//! The rules and worked cases of docs/membership.md.

use super::world::*;

fn is_listed_after(world: &mut World, pod: &str, seconds: u64) -> [bool; 2] {
    [world.wait(seconds - 1).has(pod), world.wait(1).has(pod)]
}

const JOINS: [bool; 2] = [false, true];
const LEAVES: [bool; 2] = [true, false];

#[test]
fn the_cases_with_the_query_delay() {
    let flags = format!("{READY_ONLY} --query-delay=70s");
    let mut world = World::new(&flags, &[("r", 6)]);
    assert_eq!(is_listed_after(world.scale("r", 7).turn("r-6", Available), "r-6", 70), JOINS);
    assert!(world.wait(530).turn("r-6", Unready).wait(20).turn("r-6", Available).has("r-6"));
    assert_eq!(is_listed_after(world.wait(580).turn("r-6", Unready), "r-6", 30), LEAVES);
    assert_eq!(is_listed_after(world.wait(270).turn("r-6", Available), "r-6", 5), JOINS);

    for (second, seconds) in [(Available, 90), (Unready, 130)] {
        let mut world = World::new(&flags, &[("r", 6)]);
        world.scale("r", 8).turn("r-6", Available).wait(20).turn("r-7", second);
        assert_eq!((is_listed_after(&mut world, "r-6", seconds - 20), world.writes), (JOINS, 1));
    }
}

#[test]
fn the_cases_of_joining() {
    let mut world = World::new(READY_ONLY, &[("r", 3)]);
    world.scale("r", 4).turn("r-3", Available).wait(3).turn("r-3", Unready).turn("r-3", Available);
    assert_eq!(is_listed_after(&mut world, "r-3", 5), JOINS);

    for (third, seconds) in [(Available, 5), (Unready, 45)] {
        let mut world = World::new(READY_ONLY, &[("r", 15)]);
        world
            .scale("r", 18)
            .turn("r-15", Available)
            .wait(10)
            .turn("r-16", Available)
            .wait(10)
            .turn("r-17", third);
        assert_eq!((is_listed_after(&mut world, "r-15", seconds), world.writes), (JOINS, 1));
    }

    let mut world = World::new(ZONED, &[("a", 2), ("b", 2), ("c", 2)]);
    assert_eq!(is_listed_after(world.scale("a", 3).turn("a-2", Available), "a-2", 65), JOINS);

    for (up, seconds) in [("r-0 r-1 r-2 r-3 r-4 r-5 r-6 r-7", 5), ("r-0 r-1 r-2", 65)] {
        let mut world = World::new(READY_ONLY, &[("r", 0)]);
        assert_eq!(is_listed_after(world.scale("r", 15).turn(up, Available), "r-0", seconds), JOINS);
    }

    let mut world = World::new(READY_ONLY, &[("r", 3)]);
    world.turn("r-0 r-1", Unready).wait(60).scale("r", 6).turn("r-3 r-4", Available);
    assert_eq!((is_listed_after(&mut world, "r-3", 5), world.report().quorum), (JOINS, Some(true)));
}

#[test]
fn the_cases_of_leaving() {
    let mut world = World::new(READY_ONLY, &[("r", 9)]);
    world.turn("r-0", Unready).wait(20).turn("r-0", Available).wait(40).turn("r-0", Unready);
    assert_eq!(is_listed_after(&mut world, "r-0", 10), LEAVES);
    assert_eq!(is_listed_after(world.turn("r-0", Available), "r-0", 5), JOINS);
    assert_eq!(is_listed_after(world.turn("r-0", Unready).wait(30).turn("r-0", Available), "r-0", 60), JOINS);

    let mut world = World::new(READY_ONLY, &[("r", 9)]);
    assert_eq!(world.turn("r-0", NotRunning).wait(240).turn("r-0", Available).writes, 0);
    assert_eq!(is_listed_after(world.turn("r-1", NotRunning), "r-1", 600), LEAVES);

    for (dead, sizes) in
        [("r-0 r-1 r-2", [6, 6]), ("r-0 r-1 r-2 r-3", [6, 6]), ("r-0 r-1 r-2 r-3 r-4", [9, 4])]
    {
        let mut world = World::new(READY_ONLY, &[("r", 9)]);
        assert_eq!([world.turn(dead, Unready).wait(599).size(), world.wait(1).size()], sizes, "{dead}");
    }

    assert_eq!(World::new(READY_ONLY, &[("r", 3)]).label("r", Some("mian")).wait(7_200).size(), 3);
    let mut world = World::new(READY_ONLY, &[("r", 3), ("s", 6)]);
    assert_eq!(is_listed_after(world.label("r", Some("mian")), "r-0", 600), LEAVES);

    let mut world = World::new(ZONED, &[("a", 3), ("b", 3), ("c", 3)]);
    world.sets.values_mut().for_each(|set| set.ordinals.end = 2);
    assert_eq!((world.pass().size(), world.writes), (6, 3));
}

#[test]
fn the_cases_of_the_floor() {
    assert_eq!(World::new(READY_ONLY, &[("r", 5)]).scale("r", 2).size(), 3);
    assert_eq!(World::new(READY_ONLY, &[("r", 5)]).drain("r", "2,3,4").size(), 5);
}
