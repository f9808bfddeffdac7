"""What makes a swing-up easy to learn: features, a curriculum of starts, and a shaped reward."""
